"""Signing in by link: previews, the throttle and the audit trail."""

from datetime import timedelta
from ipaddress import ip_network

import pytest
from django.db.models import F
from django.test import Client

from sessions_app.access.login import MAX_AUDITED_NETWORKS, MAX_FAILURES, PERIOD_MINUTES
from sessions_app.access.tokens import ensure_owner, new_sign_in_secret
from sessions_app.log.audit import audit_log
from sessions_app.log.read import read_events
from sessions_app.models import SignInFailures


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
