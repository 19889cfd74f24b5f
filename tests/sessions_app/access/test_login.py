"""Signing in by link: previews, switching, phones, the throttle and the audit trail."""

import re
from datetime import timedelta
from ipaddress import ip_network

import pytest
from django.db.models import F
from django.test import Client
from django.utils import timezone

from sessions_app.access.login import MAX_AUDITED_NETWORKS, MAX_FAILURES, PERIOD_MINUTES
from sessions_app.access.tokens import ensure_owner, new_sign_in_secret
from sessions_app.log.audit import audit_log
from sessions_app.log.read import read_events
from sessions_app.models import SignInFailures, SignInLink
from tests.support.pages import markup, signed_in, words


@pytest.fixture
def link(db):
    return f"/sign-in/{new_sign_in_secret(ensure_owner())}"


def visit(path, address="192.0.2.1", **headers):
    return Client().get(path, REMOTE_ADDR=address, headers=headers)


def audited():
    entries = [
        (e.actor, e.payload["action"], e.payload.get("subject")) for e in read_events(audit_log())
    ]
    return [entry for entry in entries if entry[1].startswith("sign_in.")]


def test_signing_in_and_out_is_audited(link, client):
    client.get(link)
    client.post("/sign-out/")

    assert audited() == [
        ("user:owner", "sign_in.succeeded", "127.0.0.1"),
        ("user:owner", "sign_in.ended", "127.0.0.1"),
    ]


def test_a_preview_leaves_the_link_for_a_click(link):
    person = Client(enforce_csrf_checks=True, headers={"user-agent": "Mozilla/5.0 (CUBOT X30)"})
    previews = [
        visit(link, user_agent="Slackbot-LinkExpanding 1.0"),
        visit(link, sec_purpose="prefetch;prerender"),
        Client().head(link),
        person.get(link),
    ]
    assert all(p.status_code == 200 and "harness_session" not in p.cookies for p in previews)
    assert previews[0]["Referrer-Policy"] == "strict-origin"

    assert person.post(link).status_code == 403
    form = {"csrfmiddlewaretoken": person.cookies["harness_csrf"].value}
    assert person.post(link, form).url == "/"
    assert person.get("/").status_code == 200


def test_an_address_that_keeps_failing_waits_and_its_link_is_kept(link):
    answers = [visit("/sign-in/wrong").status_code for _ in range(MAX_FAILURES + 2)]
    assert answers == [403] * MAX_FAILURES + [429, 429]

    refused = visit(link)
    assert refused.status_code == 429
    assert 0 < int(refused["Retry-After"]) <= PERIOD_MINUTES * 60
    assert [action for _, action, _ in audited()] == ["sign_in.failed", "sign_in.throttled"]

    SignInFailures.objects.update(since=F("since") - timedelta(minutes=PERIOD_MINUTES))
    assert visit(link).url == "/"
    assert not SignInFailures.objects.exists()


def test_a_stranger_throttles_only_their_own_network(link):
    for number in range(MAX_FAILURES):
        visit("/sign-in/wrong", f"2001:db8::{number}", x_forwarded_for="192.0.2.1")

    assert visit("/sign-in/wrong", "2001:db8::ffff").status_code == 429
    assert visit(link, "192.0.2.1").url == "/"


@pytest.mark.parametrize(
    ("peer", "forwarded", "seen"),
    [
        ("10.0.0.1", "192.0.2.7", "192.0.2.7"),
        ("::ffff:10.0.0.1", "198.51.100.9, 192.0.2.7, 10.0.0.2", "192.0.2.7"),
        ("10.0.0.1", "192.0.2.7, nonsense", "10.0.0.1"),
        ("192.0.2.7", "198.51.100.9", "192.0.2.7"),
    ],
)
def test_only_a_trusted_proxy_can_name_the_client(link, settings, peer, forwarded, seen):
    settings.HARNESS_TRUSTED_PROXIES = [ip_network("10.0.0.0/24")]
    visit(link, peer, x_forwarded_for=forwarded)

    assert audited() == [("user:owner", "sign_in.succeeded", seen)]


def test_failures_from_many_addresses_cannot_fill_the_audit_log(db):
    for number in range(MAX_AUDITED_NETWORKS * 2):
        visit("/sign-in/wrong", f"192.0.2.{number}")

    assert len(audited()) == MAX_AUDITED_NETWORKS


def test_someone_elses_link_asks_before_switching(link):
    viewer = signed_in("viewer")
    for asked in (viewer.get(link), viewer.post(link)):
        assert "Switch to owner?" in words(markup(asked))
    assert SignInLink.objects.exists() and viewer.get("/audit/").status_code == 403

    viewer.post(link, {"switch": ""})

    assert viewer.get("/audit/").status_code == 200
    assert [entry[:2] for entry in audited()] == [
        ("user:viewer", "sign_in.ended"),
        ("user:owner", "sign_in.succeeded"),
    ]


def test_a_link_leads_on_to_the_page_that_was_asked_for(link, client):
    client.get("/inbox/?agent=fleet", follow=True)

    assert client.get(link).url == "/inbox/?agent=fleet"


def test_an_unused_link_is_cancelled_by_its_person_or_an_admin_only(link):
    unused = SignInLink.objects.get()
    cancel = {"cancel_link": unused.pk}
    assert signed_in("viewer").post("/account/", cancel).status_code == 404

    admin, page = signed_in("admin"), f"/admin/sessions_app/user/{unused.user_id}/change/"
    assert "Unused links" in markup(admin.get(page))
    admin.post(page, cancel)

    assert visit(link).status_code == 403


def test_a_qr_code_signs_a_phone_in_once_and_soon(db):
    laptop = signed_in("operator")
    old, new = (re.search(r"/sign-in/[\w-]+", markup(laptop.post("/account/phone"))) for _ in "12")
    assert SignInLink.objects.get().expires_at <= timezone.now() + timedelta(minutes=5)

    assert visit(old[0]).status_code == 403
    assert visit(new[0], user_agent="Mozilla/5.0 (iPhone; like Mac OS X) Safari/604.1").url == "/"
    assert visit(new[0]).status_code == 403
    listed = words(markup(laptop.get("/account/")))
    assert re.search("Safari on iPhone .* by QR code 192.0.2.1", listed)


def test_a_person_ends_their_other_browsers_and_nobody_elses(db):
    """These sign-ins have only a cookie, as those of an earlier release do."""
    laptop, phone, tablet, other = map(signed_in, ("viewer", "viewer", "viewer", "operator"))
    newest, _ = re.findall(r'name="end" value="(\d+)"', markup(laptop.get("/account/")))
    assert other.post("/account/", {"end": newest}).status_code == 404

    def states():
        return [each.get("/account/").status_code for each in (laptop, phone, tablet, other)]

    laptop.post("/account/", {"end": newest})
    assert states() == [200, 200, 302, 200]
    laptop.post("/account/", {"end_all": "yes"})
    assert states() == [200, 302, 302, 200]
    assert audited() == [("user:viewer", "sign_in.revoked", "viewer")] * 2
