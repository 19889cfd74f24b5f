from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction
from django.utils import timezone

from agents_app.oversight.approvals import decide, pending
from memory_app import store
from sessions_app.actions.sessions import fork_session
from sessions_app.context.checkpoints import reset_context
from sessions_app.log import audit as auditing
from sessions_app.log.audit import audit, audit_log
from sessions_app.log.read import read_events
from tests.support.agents import OPERATOR, make_agent, run
from tests.support.console import eventually
from tests.support.faults import fail_once
from tests.support.memories import keep
from tests.support.model_server import call
from tests.support.pages import markup, signed_in, words
from tests.support.tampering import tamper
from tests.support.transfers import imported


def recorded():
    return [(e.actor, e.body.action, e.body.subject) for e in read_events(audit_log())]


def test_what_people_change_is_recorded_and_what_agents_do_is_not(api, model, tools):
    asks = '\n[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "ask"\nreason = "It costs."'
    fleet = make_agent(model, tools.fleet + asks)
    model.script(call("stop_instance", id="i-1"))
    run(fleet)
    decide(pending().get(), "deny", actor=OPERATOR, note="A private remark.")
    fork_session(fleet.main_session, 1, actor=OPERATOR)
    reset_context(fleet.main_session, actor=OPERATOR)
    memory = keep("Tea is at four.")
    store.set_pinned(memory, True, actor="agent:fleet")
    store.retract(memory, actor=OPERATOR)
    arrived = imported(api, {"event_type": "USER_MSG", "payload": {"text": "Hi"}})

    assert [entry[1:] for entry in recorded() if not entry[1].startswith("token.")] == [
        ("settings.model_created", "main"),
        ("settings.agent_created", "fleet"),
        ("approval.denied", "fleet"),
        ("session.forked", "fleet"),
        ("context.reset", "fleet"),
        ("memory.created", f"memory {memory.pk}"),
        ("memory.retracted", f"memory {memory.pk}"),
        ("import.stored", arrived.name),
    ]
    assert (OPERATOR, "approval.denied", "fleet") in recorded()
    stored = "".join(event.stored for event in read_events(audit_log()))
    assert "private remark" not in stored and "Tea" not in stored


def test_a_change_that_is_rolled_back_leaves_no_entry(db):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        audit(OPERATOR, "token.revoked", "ci")
        raise ZeroDivisionError

    assert recorded() == []


def test_it_is_no_session_that_a_client_can_list_read_or_write(api):
    audit(OPERATOR, "token.revoked", "ci")
    forged = {"events": [{"event_type": "USER_MSG", "payload": {"text": "Hi"}}]}

    assert api.get("/sessions")["sessions"] == []
    api.get("/sessions/_audit/events", expect=404)
    api.post("/sessions/_audit/events", forged, expect=404)
    api.post("/sessions", {"name": "_audit"}, expect=422)


def test_a_script_filters_and_pages_it(api):
    for subject in ('say "100%"', "ci", "deploy"):
        audit("user:night-shift", "group.changed", subject)
    today = timezone.now().date()

    def subjects(**query):
        page = api.get("/audit", **{"action": "group"} | query)
        return [entry["payload"]["subject"] for entry in page["events"]], page["next"]

    first, rest = subjects(actor="NIGHT", limit=2)
    assert first == ["deploy", "ci"]
    assert subjects(before=rest) == subjects(text='"100%') == (['say "100%"'], None)
    assert len(subjects(since=today, until=today)[0]) == 3
    assert subjects(since=today + timedelta(days=1)) == subjects(action="changed") == ([], None)


def test_the_page_shows_entries_as_text_and_explains_a_bad_filter(session):
    audit("user:night-shift", "context.reset", session.name, why="<script>")
    audit(OPERATOR, "token.revoked", "ci")
    admin = signed_in("admin")

    page = markup(admin.get("/audit/?action=context&since="))

    assert "night-shift context.reset notes why: <script>" in words(page)
    assert "<script>" not in page and "token.revoked" not in page
    assert session.get_absolute_url() in page
    assert admin.get("/audit/?since=soon").status_code == 422
    assert signed_in("operator").get("/audit/").status_code == 403


def test_verify_notices_an_altered_entry(db, capsys):
    audit(OPERATOR, "token.revoked", "ci")
    tamper("UPDATE event SET actor = 'user:other'")

    with pytest.raises(CommandError):
        call_command("verify")

    assert "_audit: event 1 was altered" in capsys.readouterr().out


def test_entries_that_wait_for_room_are_written_after_any_failure(db, monkeypatch):
    monkeypatch.setattr(auditing, "RETRY_SECONDS", 0)
    fail_once(monkeypatch, auditing, "audit")
    audit_log()
    writer = auditing._LateWriter()
    for name in ("first", "second"):
        writer.submit(OPERATOR, "session.exported", name, {})

    eventually(lambda: not writer._waiting)
    assert [subject for _, _, subject in recorded()] == ["first", "second"]
