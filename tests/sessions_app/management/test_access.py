from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from sessions_app.models import SignInLink, Token, User
from tests.support.api import Api

pytestmark = pytest.mark.usefixtures("db")


def printed(capsys, *command):
    call_command(*command)
    return capsys.readouterr().out.strip()


def test_a_token_is_printed_alone_and_works_until_it_is_revoked(capsys):
    token = printed(capsys, "token", "create", "ci", "--role", "viewer")

    assert Api(token).get("/status") == {"backlog": 0}
    assert printed(capsys, "token", "list").split("\t")[:2] == ["ci", "viewer"]
    assert token not in str(list(Token.objects.values()))

    call_command("token", "revoke", "ci")
    assert Api(token).get("/status", expect=401)["code"] == "unauthenticated"
    assert printed(capsys, "token", "list") == ""


def test_a_tokens_name_is_taken_until_it_is_revoked():
    call_command("token", "create", "ci", "--role", "viewer")
    with pytest.raises(CommandError, match="already"):
        call_command("token", "create", "ci", "--role", "admin")
    call_command("token", "revoke", "ci")
    call_command("token", "create", "ci", "--role", "admin")
    assert Token.objects.get(revoked_at=None).role == "admin"


def test_a_sign_in_link_works_once(capsys, client):
    link = printed(capsys, "login")

    client.get(link)
    assert client.get("/").status_code == 200

    client.logout()
    client.get(link)
    assert client.get("/").status_code == 302


def test_making_a_sign_in_link_is_audited(api):
    call_command("login")

    assert "owner" in str(api.get("/audit", action="user.link_made", actor="command line"))


def test_an_old_link_signs_nobody_in(capsys, client):
    link = printed(capsys, "login")
    SignInLink.objects.update(expires_at=timezone.now() - timedelta(seconds=1))

    client.get(link)

    assert client.get("/").status_code == 302


def test_the_owner_has_no_password():
    call_command("login")
    assert not User.objects.get().has_usable_password()


def test_a_link_for_nobody_is_refused():
    with pytest.raises(CommandError, match="no active user nobody"):
        call_command("login", "nobody")


def test_a_teammate_signs_in_with_their_role(capsys, client, session):
    client.get(printed(capsys, "user", "add", "night-shift", "--role", "viewer"))

    assert client.get("/sessions/notes/").status_code == 200
    assert client.get("/admin/").status_code == 403
    with pytest.raises(CommandError, match="already"):
        call_command("user", "add", "night-shift", "--role", "admin")
