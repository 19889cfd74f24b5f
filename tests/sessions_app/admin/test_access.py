"""People, groups and tokens in the admin."""

import html
import re

import pytest
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.test import Client

from sessions_app.access.groups import types_of
from sessions_app.log.audit import audit_log
from sessions_app.models import Token, User
from tests.support.agents import events, make_agent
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
    assert "TOOL_CALL, which they draw on, these stay hidden: STATE." in markup(admin.get(group))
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


def seen_on(answer):
    return {"seen": html.unescape(re.search(r'name="seen" value="([^"]*)"', markup(answer))[1])}


def test_a_page_left_open_neither_revives_a_person_nor_undoes_their_new_role(admin):
    admin.post(f"{USERS}add/", {"name": "night", "role": "viewer"})
    night = User.objects.get(username="night")
    page = f"{USERS}{night.pk}/change/"
    tab = seen_on(admin.get(page)) | {"role": "viewer", "active": "on"}
    assert "Nothing was changed" in markup(admin.post(page, tab, follow=True))
    assert "Save them first" in markup(admin.post(page, tab | {"role": "admin", "link": ""}))
    assert "/sign-in/" in secret_in(admin.post(page, tab | {"link": ""}))

    admin.post(page, {"role": "viewer"})
    admin.post(page, tab | {"role": "operator"})
    refused = admin.post(page, tab | {"role": "admin"})
    night.refresh_from_db()
    assert (night.role, night.is_active) == ("operator", False)
    assert "changed the role of night meanwhile, to: operator" in markup(refused)
    assert 'value="admin" selected' in markup(refused) and " checked" not in markup(refused)

    admin.post(page, seen_on(refused) | {"role": "admin"})
    assert User.objects.filter(username="night", role="admin", is_active=False).exists()


def test_a_page_left_open_does_not_give_a_group_back_what_was_taken_from_it(admin):
    types = ["FEEDBACK", "USER_MSG"]
    page = admin.post(f"{GROUPS}add/", {"name": "support", "types": types}).url
    tab = seen_on(admin.get(page))
    admin.post(page, tab | {"types": ["FEEDBACK"]})

    admin.post(page, tab | {"types": types})
    assert "meanwhile" in markup(admin.post(page, tab | {"types": [*types, "STATE"]}))
    assert types_of(Group.objects.get()) == {"FEEDBACK"}


def test_the_command_makes_a_token_for_a_future_agent_but_says_so(db, model, capsys):
    make_agent(model)
    call_command("token", "create", "bot", "--role=agent", "--agent=flet")
    printed = capsys.readouterr()
    assert printed.out.startswith("hc_") and "Did you mean fleet?" in printed.err
