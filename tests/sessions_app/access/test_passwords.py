"""Setting a password, signing in with it, and guessing at it."""

import re
from datetime import timedelta

import pytest
from allauth.usersessions.models import UserSession
from django.db.models import F
from django.test import Client

from sessions_app.access.login import MAX_FAILURES, MAX_FAILURES_FOR_A_NAME
from sessions_app.access.sign_ins import FRESH_MINUTES
from sessions_app.access.tokens import new_sign_in_secret
from sessions_app.access.users import add_user, change_user, find_user
from sessions_app.models import Role, SignInFailures, User
from tests.support.pages import markup, words

PASSWORD = " grüne Äpfel um 9 "


@pytest.fixture
def night(db):
    """A teammate's browser, just after they opened their invitation."""
    return by_link(add_user("night-shift", Role.OPERATOR, actor="test"))


def by_link(user):
    client = Client()
    client.get(f"/sign-in/{new_sign_in_secret(user)}")
    return client


def choose(client, password=PASSWORD, **more):
    return client.post("/account/password", {"password": password, "again": password} | more)


def sign_in(name="night-shift", password=PASSWORD, address="192.0.2.1", **more):
    form = {"name": name, "password": password} | more
    return Client().post("/sign-in/", form, REMOTE_ADDR=address)


def test_the_home_page_offers_a_password_until_one_is_set(night, api):
    assert "password-offer" in markup(night.get("/"))
    assert sign_in().status_code == 403

    choose(night)

    assert "password-offer" not in markup(night.get("/"))
    assert "by link" in words(markup(night.get("/account/")))
    assert sign_in("Night-Shift ").url == "/"
    logged = str(api.get("/audit"))
    assert "user.password_set" in logged and "'method': 'password'" in logged
    assert "Äpfel" not in logged


@pytest.mark.parametrize(
    ("asked", "reached"),
    [
        ("/inbox/?agent=fleet#approval-7", "/inbox/?agent=fleet#approval-7"),
        ("//elsewhere.invalid/", "/"),
        ("/\\elsewhere.invalid/", "/"),
        ("https://elsewhere.invalid/", "/"),
        ("/a\r\nb", "/"),
    ],
)
def test_signing_in_leads_on_to_a_page_of_the_console_only(night, asked, reached):
    choose(night)

    assert sign_in(next=asked).url == reached


@pytest.mark.parametrize("weak", ["short", "password123", "night-shift1", "8675309112", "x" * 257])
def test_a_weak_password_is_refused(night, weak):
    assert choose(night, weak).status_code == 422
    assert not find_user("night-shift").has_password


def test_a_change_takes_the_current_password_or_a_new_link_and_signs_the_others_out(night):
    choose(night)
    UserSession.objects.update(created_at=F("created_at") - timedelta(minutes=FRESH_MINUTES))
    phone = Client()
    phone.get(re.search(r"/sign-in/[\w-]+", markup(night.post("/account/phone")))[0])

    for found_open in (night, phone):
        assert choose(found_open, "another good one", current="a guess").status_code == 403
        assert found_open.post("/account/passkeys/challenge").status_code == 403
    assert choose(night, "another good one", current=PASSWORD).status_code == 302
    assert [each.get("/").status_code for each in (night, phone)] == [200, 302]

    choose(by_link(find_user("night-shift")), "the third good one")
    assert sign_in(password="the third good one").url == "/"


def test_every_way_in_shares_one_throttle(night):
    choose(night)
    stranger = Client(REMOTE_ADDR="192.0.2.1")
    tries = [
        lambda: sign_in(password="a guess"),
        lambda: stranger.get("/sign-in/wrong"),
        lambda: stranger.post("/sign-in/passkey/", {"credential": '{"id": 1}'}),
    ]
    assert {tries[n % 3]().status_code for n in range(MAX_FAILURES)} == {403}

    assert {each().status_code for each in (*tries, sign_in)} == {429}
    assert sign_in(address="192.0.2.2").url == "/"


def test_guesses_at_one_name_from_many_addresses_stop_only_its_password(night, api):
    choose(night)
    for number in range(MAX_FAILURES_FOR_A_NAME):
        sign_in("NIGHT-shift", "a guess", f"198.51.100.{number}")

    assert sign_in().status_code == 429
    assert by_link(find_user("night-shift")).get("/").status_code == 200
    assert "night-shift" in str(api.get("/audit", action="sign_in.throttled"))


def test_a_password_typed_as_the_name_is_stored_nowhere(api):
    sign_in("hunter2hunter2")

    assert "hunter2" not in str([api.get("/audit"), *SignInFailures.objects.values()])


def test_reactivating_someone_does_not_bring_their_password_back(night):
    choose(night)
    for active in (False, True):
        change_user("night-shift", active=active, actor="test")
        assert sign_in().status_code == 403


def test_names_of_an_earlier_release_that_differ_by_case_stay_two_people(db):
    for name in ("ops", "Ops"):
        choose(by_link(User.objects.create_user(name)), f"a secret of {name}")

    assert sign_in("Ops", "a secret of Ops").url == sign_in("ops", "a secret of ops").url == "/"
    assert sign_in("Ops", "a secret of ops").status_code == 403
