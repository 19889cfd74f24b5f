"""People, groups and tokens in the admin."""

import re

import pytest
from django.test import Client

from sessions_app.log.audit import audit_log
from sessions_app.models import Token, User
from tests.support.agents import events
from tests.support.api import Api
from tests.support.pages import markup, signed_in, words

USERS, TOKENS = "/admin/sessions_app/user/", "/admin/sessions_app/token/"
GROUPS = "/admin/auth/group/"


@pytest.fixture
def admin(db):
    return signed_in("admin")


def secret_in(answer):
    assert "no-store" in answer["Cache-Control"]
    return re.search(r'id="secret"[^>]*>([^<]+)', markup(answer))[1]


def deeds():
    return [event.payload["action"] for event in events(audit_log()) if event.actor == "user:admin"]


def test_a_teammate_is_added_to_a_group_signs_in_and_is_shut_out(admin):
    group = admin.post(f"{GROUPS}add/", {"name": "support", "types": ["USER_MSG", "STATE"]}).url
    assert "STATE stays hidden without TOOL_CALL" in markup(admin.get(group))
    assert "already" in markup(admin.post(f"{GROUPS}add/", {"name": "support"}))
    new, night = {"name": "night", "role": "viewer", "groups": ["support"]}, Client()
    night.get(secret_in(admin.post(f"{USERS}add/", new)))
    assert night.get("/").status_code == 200
    assert "already" in markup(admin.post(f"{USERS}add/", new))
    assert "night Viewer support active" in words(markup(admin.get(USERS)))
    assert admin.post(group, {"remove": ""}).status_code == 409

    page = f"{USERS}{User.objects.get(username='night').pk}/change/"
    assert "/sign-in/" in secret_in(admin.post(page, {"link": ""}))
    admin.post(page, {"role": "viewer"})
    assert night.get("/").status_code == 302
    admin.post(group, {"remove": ""})
    assert deeds() == [
        *("group.added", "user.added", "user.link_made", "user.changed", "group.removed")
    ]


def test_the_last_admin_cannot_lock_themselves_out(admin):
    page = f"{USERS}{User.objects.get().pk}/change/"
    for change in ({"role": "viewer", "active": "on"}, {"role": "admin"}):
        assert "last admin" in markup(admin.post(page, change))
    admin.post(f"{USERS}add/", {"name": "second", "role": "admin"})
    assert admin.post(page, {"role": "viewer", "active": "on"}).url == "/"
    assert admin.get(USERS).status_code == 403


def test_a_token_is_shown_once_and_an_old_page_cannot_revoke_its_successor(admin):
    new = {"name": "bot", "role": "agent", "expires": "30d", "scopes": "user:1\r\nuser:acme-*\r\n"}
    assert "Expected a duration" in markup(admin.post(f"{TOKENS}add/", new | {"expires": "x"}))
    secret = secret_in(admin.post(f"{TOKENS}add/", new))
    page = f"{TOKENS}{Token.objects.get().pk}/change/"
    Api(secret).get("/status")
    assert "user:1, user:acme-*" in markup(admin.get(page))
    assert secret not in markup(admin.get(page)) + markup(admin.get(TOKENS))

    admin.post(page, {"revoke": ""})
    Api(secret).get("/status", expect=401)
    successor = secret_in(admin.post(f"{TOKENS}add/", new))
    assert admin.post(page, {"revoke": ""}).status_code == 409
    Api(successor).get("/status")
    assert deeds() == ["token.created", "token.revoked", "token.created"]
