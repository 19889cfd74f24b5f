"""What a token may do, and for how long."""

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.core.management import call_command
from django.utils import timezone

from sessions_app.access.groups import save_group
from sessions_app.access.tokens import create_token, revoke_token
from sessions_app.errors import Forbidden, Invalid
from sessions_app.log.append import append
from sessions_app.log.audit import audit_log
from sessions_app.log.payloads import UserMsg
from sessions_app.log.registry import PAYLOAD_TYPES
from sessions_app.models import Role, Token
from sessions_app.transfer import exporting
from tests.support.agents import OPERATOR, events
from tests.support.api import Api
from tests.support.transfers import records

pytestmark = pytest.mark.usefixtures("db")


def expire(name):
    Token.objects.filter(name=name).update(expires_at=timezone.now())


def test_a_token_works_until_it_expires(capsys):
    call_command("token", "create", "ci", "--role", "viewer", "--expires", "30d")
    api, token = Api(capsys.readouterr().out.strip()), Token.objects.get()
    assert round((token.expires_at - token.created_at).total_seconds() / 3600) == 720
    api.get("/status")
    call_command("token", "list")
    assert f"expires {token.expires_at:%Y-%m-%d}" in capsys.readouterr().out

    expire("ci")
    api.get("/status", expect=401)
    call_command("token", "list")
    assert "expired" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("role", "terms", "cause"),
    [
        ("viewer", {"expires": "soon"}, "Expected a duration"),
        ("viewer", {"expires": "0d"}, "from a second"),
        ("viewer", {"expires": "999999999w"}, "3,650 days"),
        ("viewer", {"scopes": ["user:1"]}, "confined"),
        ("agent", {"scopes": ["*"]}, "user:ID"),
        ("agent", {"scopes": ["user:*:x"]}, "final"),
        ("admin", {"groups": ["support"]}, "reads everything"),
    ],
)
def test_bad_terms_make_no_token(role, terms, cause):
    with pytest.raises(Invalid, match=cause):
        create_token("ci", Role(role), **terms)
    assert not Token.objects.exists()


@pytest.mark.parametrize("end", [revoke_token, expire])
def test_a_stream_withholds_by_group_and_ends_with_its_token(session, end):
    save_group("none", [], actor=OPERATOR)
    api = Api(create_token("ci", Role.VIEWER, groups=["none"]))
    append(session, UserMsg(text="Salary"))

    async def read(response):
        pieces = aiter(response)
        first = await anext(pieces)
        await sync_to_async(end)("ci")
        return first, [piece async for piece in pieces]

    first, [last] = async_to_sync(read)(api.client.get("/api/v1/sessions/notes/stream"))
    assert b'"withheld":true' in first and b"Salary" not in first
    assert last.startswith(b"event: error") and b'"code":"access_revoked"' in last


def test_a_download_ends_with_its_token(session, monkeypatch):
    monkeypatch.setattr(exporting, "PIECE_CHARS", 1)
    append(session, UserMsg(text="One"), UserMsg(text="Two"))
    pieces = iter(Api(create_token("ci", Role.VIEWER)).client.get("/api/v1/export"))
    assert b"One" in next(pieces)
    revoke_token("ci")
    with pytest.raises(Forbidden):
        next(pieces)


def test_an_agents_token_posts_nothing_that_speaks_for_an_operator(session):
    agent = Api.with_role("agent")
    its_own = {"USER_MSG", "ASSISTANT_MSG", "OBSERVATION", "TOOL_CALL", "TOOL_RESULT"}
    for name in PAYLOAD_TYPES.keys() - its_own - {"SYSTEM_ACTION"}:
        batch = {"events": [{"event_type": name, "payload": {"text": "Approved."}}]}
        status = 403 if PAYLOAD_TYPES[name].postable else 422
        agent.post("/sessions/notes/events", batch, expect=status)
    assert events(session) == []


def test_tokens_and_exports_are_audited_and_only_an_admin_exports_that_by_name(api, session):
    secret = create_token("ci", Role.OPERATOR, actor=OPERATOR)
    Api(secret).get("/export", expect=403, session="_audit")
    Api.with_role("admin", "fleet").get("/export", expect=403, session="_audit")
    revoke_token("ci", actor=OPERATOR)
    assert {line["session"] for line in records(api)} == {"notes"}

    entries = [line["payload"] for line in records(api, "_audit")]
    assert [(entry["action"], entry["subject"]) for entry in entries][-2:] == [
        ("token.revoked", "ci"),
        ("export.sessions", "all sessions"),
    ]
    assert secret not in str(events(audit_log()))
