"""Single sign-on, against a real OpenID provider."""

import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from sessions_app.access.login import MAX_FAILURES
from sessions_app.access.tokens import ensure_owner
from sessions_app.access.users import add_user, change_user, find_user
from sessions_app.masking.mask import mask_text
from sessions_app.models import Role, SingleSignOn, User
from tests.support.openid import serving_openid
from tests.support.pages import HTMX, markup, signed_in, words

WHO = {"admins": ["platform"], "operators": ["on-call"], "viewers": ["@Example.com"]}
STAFF = {"email": "Staff@example.com", "email_verified": True}


@pytest.fixture(scope="module")
def server():
    with serving_openid() as provider:
        yield provider


@pytest.fixture
def provider(server, api):
    ensure_owner()
    server.settings = server.register("http://testserver/sign-in/sso/callback") | WHO
    api.send("PUT", "/single-sign-on", server.settings)
    return server


def enter(provider, client=None, subject="s1", start=None, **claims):
    client = client or Client()
    provider.knows(subject, **claims)
    start = start or client.get("/sign-in/sso/", {"next": "/inbox/#approval-7"}).url
    assert "code_challenge=" in start
    return client.get(provider.answer(start, sub=subject))


def test_a_verified_domain_lets_a_person_in_where_they_were_going(provider, client, api):
    assert enter(provider, client, **STAFF).url == "/inbox/#approval-7"

    assert "staff@example.com (viewer)" in words(markup(client.get("/account/")))
    assert "password-offer" not in markup(client.get("/"))
    assert client.session.get_expiry_date() <= timezone.now() + timedelta(hours=24)
    assert "single sign-on" in str(api.get("/audit", action="sign_in.succeeded"))


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "staff@example.org", "email_verified": True},
        {"email": "staff@not-example.com", "email_verified": True},
        {"email": "staff@example.com@example.org", "email_verified": True},
        {"email": "staff@example.com", "email_verified": "false"},
        {"email": "staff@example.com"},
        {"groups": ["@example.com", "on-call-alumni"]},
        {"groups": "not-on-call"},
    ],
)
def test_a_person_outside_the_allowed_domains_and_groups_is_refused(provider, client, api, claims):
    assert enter(provider, client, **claims).status_code == 403

    assert client.get("/").status_code == 302 and User.objects.count() == 1
    assert "sso_not_allowed" in str(api.get("/audit", action="sign_in.failed"))


def test_groups_decide_the_role_at_each_sign_in(provider, client):
    for groups, role in ((["on-call", "platform"], "admin"), (["on-call"], "operator")):
        client.logout()
        enter(provider, client, preferred_username="night shift", groups=groups)
        assert find_user("night_shift").role == role

    assert enter(provider, groups=[]).status_code == 403
    assert client.get("/").status_code == 302


def test_whom_the_provider_added_cannot_outstay_it(provider, client):
    enter(provider, client, **STAFF)
    assert client.get("/account/password").status_code == 409
    assert client.post("/account/passkeys/challenge").status_code == 409
    assert client.post("/account/sso/remove").status_code == 409

    phone = Client()
    phone.get(re.search(r"/sign-in/[\w-]+", markup(client.post("/account/phone")))[0])
    assert phone.session.get_expiry_date() == client.session.get_expiry_date()

    change_user("staff@example.com", active=False, actor="test")
    assert enter(provider, **STAFF).status_code == 403


def test_an_existing_user_is_not_taken_over_by_name_but_can_connect(provider):
    user = add_user("STAFF@example.com", Role.OPERATOR, actor="test")
    assert enter(provider, **STAFF).status_code == 403

    (theirs := Client()).force_login(user)
    for browser, status in ((theirs, 302), (signed_in("viewer"), 409)):
        start = browser.post("/account/sso", headers=HTMX)["HX-Redirect"]
        assert enter(provider, browser, start=start, **STAFF).status_code == status

    enter(provider, later := Client(), **STAFF)
    assert "STAFF@example.com (operator)" in words(markup(later.get("/account/")))
    theirs.post("/account/sso/remove")
    assert enter(provider, **STAFF).status_code == 403


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(provider, client):
    provider.knows("s1", **STAFF)
    declined = provider.answer(client.get("/sign-in/sso/").url, action="deny")
    assert client.get(declined).status_code == 403

    answer = provider.answer(client.get("/sign-in/sso/").url, sub="s1")
    assert Client().get(answer).status_code == 403
    assert client.get(answer).url == "/"
    assert [Client().get(answer).status_code for _ in range(MAX_FAILURES)][-3:] == [403, 429, 429]


def test_the_secret_is_encrypted_masked_and_kept_only_for_its_issuer(provider, api):
    secret = provider.settings.pop("client_secret")
    shown = api.send("PUT", "/single-sign-on", provider.settings | {"label": "Company"})
    assert enter(provider, **STAFF).status_code == 302
    assert secret not in str([shown, api.get("/audit"), *SingleSignOn.objects.values()])
    assert secret not in mask_text(f"It is {secret}.")

    moved = provider.settings | {"issuer": f"{provider.url}/other"}
    assert "secret again" in api.send("PUT", "/single-sign-on", moved, 422)["detail"]
    refused = api.send("PUT", "/single-sign-on", moved | {"client_secret": "x"}, 422)
    assert refused["code"] == "provider_unavailable"

    api.send("PUT", "/single-sign-on", provider.settings | {"client_secret": "a wrong one"})
    assert enter(provider, **STAFF).status_code == 403
    api.send("DELETE", "/single-sign-on", expect=204)
    assert Client().get("/sign-in/sso/").status_code == 404


def test_the_form_puts_each_mistake_beside_its_field(db):
    form = {"label": "x", "groups_claim": "groups", "client_id": "c", "issuer": "ftp://localhost"}
    page = signed_in("admin").post("/single-sign-on/", form | {"viewers": "a\r\n\r\n@*.com"})

    assert set(page.context["form"].errors) == {"issuer", "viewers"}
