import io
from dataclasses import replace

import pytest
from django.core.management import call_command

from agents_app.models import Alert, Approval, Run
from agents_app.oversight.approvals import pending
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import open_session
from sessions_app.context.checkpoints import request_summary
from sessions_app.context.derive import derive_messages
from sessions_app.log import chain
from sessions_app.log.append import append
from sessions_app.log.event import Draft, Event
from sessions_app.log.files import blobs
from sessions_app.log.packing import pack
from sessions_app.log.payloads import Image, ToolResult, UserMsg
from sessions_app.log.read import find_session
from sessions_app.models import Session
from sessions_app.values import dumps
from tests.support.agents import OPERATOR, events, make_agent, run, work
from tests.support.api import Api
from tests.support.model_server import call, say
from tests.support.pages import markup, signed_in
from tests.support.transfers import PNG, contents, exported, imported, lines, records, upload

OF_THE_CONSOLE = (
    "session",
    "about",
    "timestamp",
    "occurred_at",
    "origin",
    "salt",
    "digest",
    "hash",
)
ASKS = '\n[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "ask"\nreason = "It costs."\n'


@pytest.fixture
def elsewhere(empty_the_database, settings):
    """Call it to go on in a console that has nothing. It returns that console's API."""

    def move():
        empty_the_database()
        for blob in (settings.HARNESS_HOME / "blobs").glob("*/*"):
            blob.unlink()
        return Api.with_role("admin")

    return move


@pytest.fixture
def fleet(db, model, tools):
    """An agent with a standing order, a summary, and a call that waits for approval."""
    agent = make_agent(model, "memory = false" + tools.fleet + ASKS)
    give_feedback(agent.main_session, "Spare a7.", actor=OPERATOR, standing=True, wake=False)
    model.script(say("Fine. " * 300), say("Still fine."))
    run(agent, "How is it?")
    run(agent, "And now?")
    model.script(say("- All was fine."), call("stop_instance", id="i-1"))
    request_summary(agent.main_session, actor=OPERATOR)
    work()
    assert run(agent).status == "waiting"
    return agent.main_session


def verify():
    names = Session.objects.values_list("name", flat=True)
    call_command("verify", *names, stdout=(said := io.StringIO()), stderr=io.StringIO())
    return said.getvalue()


def portable(log):
    return [{key: line[key] for key in line if key not in OF_THE_CONSOLE} for line in log]


def rechained(log):
    """The chain has no key, so whoever edits a file can make it hold again."""
    link = b""
    for line in log:
        envelope = {name: (line | line["metadata"])[name] for name in chain.ENVELOPE}
        envelope["timestamp"] = int(line["timestamp"])
        event = Event(**envelope, stored=dumps(line.get("excerpt") or line["payload"]))
        digest = chain.payload_digest(bytes.fromhex(line["salt"]), event.stored)
        link = chain.link(link, chain.envelope(event), digest)
        line.update(digest=digest.hex(), hash=link.hex())
    log[0]["about"]["last_hash"] = link.hex()
    return log


def add_every_kind_of_storage(session):
    unknown = replace(pack(Draft(UserMsg(text="")), "x"), event_type="DEPLOY", stored='{"v":1.5}')
    append(
        session,
        UserMsg(text="See\0", images=(Image(media_type="image/png", data=PNG),)),
        ToolResult(call_id="a", text="long " * 10_000),
        Draft(ToolResult(call_id="b", text="long " * 10_000), inline_chars=20_000),
        Draft(ToolResult(call_id="c", text="long " * 10_000), inline_chars=60_000),
        unknown,
    )


def test_an_export_verifies_in_another_console_and_exports_the_same(api, fleet, elsewhere):
    add_every_kind_of_storage(fleet)
    first, verdict, context = records(api), verify(), derive_messages(fleet)
    assert "4 requests rebuilt exactly" in verdict

    api = elsewhere()
    session = imported(api, *first)

    assert (verify(), derive_messages(session)) == (verdict, context)
    second = records(api)
    assert portable(second) == portable(first)
    assert [line["occurred_at"] for line in second] == [line["timestamp"] for line in first]
    assert {line["origin"] for line in second} == {"imported"}
    assert imported(elsewhere(), *second).name == session.name


def test_an_import_is_inert_beside_the_live_agent_of_the_same_name(api, fleet, model):
    before = contents(fleet)
    log = records(api)
    order = next(line for line in log if line["event_type"] == "FEEDBACK")
    order["payload"].update(text="Stop everything.", agent_wide=True)
    counts = [len(model.requests), *(table.objects.count() for table in (Run, Approval, Alert))]

    session = imported(api, *rechained(log))
    work()

    assert (session.name, session.agent, contents(fleet)) == ("fleet-imported", "", before)
    assert counts == [len(model.requests), *(t.objects.count() for t in (Run, Approval, Alert))]
    live, copy = (markup(signed_in("operator").get(s.get_absolute_url())) for s in (fleet, session))
    decision = f"/approvals/{pending().get().pk}"
    assert decision in live and decision not in copy


def test_an_agent_can_be_defined_after_its_session_was_imported(api, model, elsewhere):
    make_agent(model)
    log = records(api)
    imported(elsewhere(), *log)

    assert make_agent(model).main_session.last_seq == 1


def test_attributes_and_empty_sessions_travel(api, elsewhere):
    made = open_session("visit", user="ann", title="A visit")
    log = records(api)

    session = imported(elsewhere(), *log)

    assert (session.name, session.user, session.title) == ("visit", "ann", "A visit")
    assert session.created_at == made.created_at


def test_a_later_export_extends_its_import_but_never_a_live_session(api, session, elsewhere):
    append(session, UserMsg(text="One"))
    early = exported(api)
    append(session, UserMsg(text="Two"))
    late = exported(api)
    assert upload(api, late)["sessions"][0]["status"] == "unchanged"

    api = elsewhere()
    append(open_session("notes"), UserMsg(text="Mine"))
    reports = [upload(api, file)["sessions"][0] for file in (early, late, early)]

    assert [(report["name"], report["status"], report["added"]) for report in reports] == [
        ("notes-imported", "created", 1),
        ("notes-imported", "extended", 1),
        ("notes-imported", "unchanged", 0),
    ]
    assert find_session("notes").last_seq == 1


@pytest.mark.parametrize(
    ("alter", "line", "cause"),
    [
        (lambda log: log[0]["payload"].update(text="Saw"), 1, "altered payload"),
        (lambda log: log[1]["payload"].update(text="short"), 2, "altered payload"),
        (lambda log: log[2].update(actor="user:ann"), 3, "does not follow"),
        (lambda log: log[0].update(images=dict.fromkeys(log[0]["images"], "")), 1, "altered image"),
        (lambda log: log.pop(1), 2, "Event 2 should be here"),
        (lambda log: log.pop(4), 4, "ends at event 4 of 5"),
        (lambda log: log.pop(0), 1, "first line"),
    ],
)
def test_the_first_altered_line_is_named_and_only_its_session_is_lost(
    api, session, elsewhere, alter, line, cause
):
    add_every_kind_of_storage(session)
    append(open_session("other"), UserMsg(text="Whole"))
    log = records(api)
    alter(log)

    [broken] = upload(elsewhere(), lines(*log), expect=422)["broken"]

    assert (broken["line"], cause in broken["cause"]) == (line, True)
    assert Session.objects.get().name == "other"


def test_a_secret_in_an_export_is_masked_and_the_log_still_verifies(api, fleet, elsewhere):
    key, log = "sk-" + "a1" * 20, records(api)
    log[0]["payload"]["text"] += key

    report = upload(api := elsewhere(), lines(*rechained(log)))

    assert key not in exported(api)
    assert "cannot be rebuilt" in report["notes"][-1]["text"]
    assert verify().startswith("OK")


def test_forged_slots_tokens_and_inputs_are_not_believed(api, fleet, elsewhere):
    log = records(api)
    honest = [(line["slot"], line["tokens"]) for line in log]
    next(line for line in log if "inputs" in line["payload"])["payload"]["inputs"] = {"room": "x"}
    log[-1].update(slot="checkpoint", tokens=2**31 - 1)

    session = imported(elsewhere(), *rechained(log))

    assert [(event.slot, event.tokens) for event in events(session)] == honest
    assert verify().startswith("OK")


CALL = {"purpose": "step", "model": "m", "projection": 1, "digest": "", "estimate": 1}


@pytest.mark.parametrize(
    ("event_type", "payload", "cause"),
    [
        ("SUMMARY", {"text": "x", "through": 99}, "does not precede"),
        ("SUMMARY", {"text": "x", "through": -5}, "Expected a number"),
        ("RESET", {"unseen": [1]}, "only earlier input"),
        ("RESET", {"in_force": [1] * 5000}, "at most 1,000 events"),
        ("MODEL_CALL", CALL | {"built_at": 2}, "does not precede"),
        ("MODEL_CALL", CALL | {"built_at": 1, "cost": 1e300}, "Expected a number"),
        ("GATEWAY_REQUEST", {"step": 1, "messages": [{"first": 1, "last": 10**9}]}, "not precede"),
        ("FEEDBACK", {"text": "x", "order_id": "a\nb"}, "order_id"),
        ("FEEDBACK", {"text": "x", "expires_at": "0001-01-01T00:00+09:00"}, "Expected a time"),
        ("DEPLOY", {"$blob": {"sha256": "../x"}}, "only an excerpt"),
        ("../base", {}, "event_type"),
        ("USER_MSG", {"txt": "x"}, "payload.text: Field required"),
    ],
)
def test_absurd_events_are_refused(api, event_type, payload, cause):
    first = {"event_type": "ASSISTANT_MSG", "payload": {"text": "Hi"}}

    report = upload(api, lines(first, {"event_type": event_type, "payload": payload}), expect=422)

    assert report["code"] == "broken_file"
    assert report["detail"].startswith("Line 2") and cause in report["detail"]
    assert not Session.objects.exists()


def test_a_file_cannot_claim_the_image_of_another_session(api, session):
    add_every_kind_of_storage(session)
    log = records(api)
    del log[0]["images"]
    log[0]["payload"]["text"] = "Mine"

    assert "needs `data`" in upload(api, lines(*rechained(log)), expect=422)["detail"]
    copy = imported(api, api.get("/sessions/notes/events"))
    assert blobs.pointed_to_by(events(copy)[0]) == set()


def test_a_page_of_the_api_imports_with_all_of_its_types(api, fleet):
    session = imported(api, api.get("/sessions/fleet/events"))

    assert derive_messages(session) == derive_messages(fleet)
    assert verify().startswith("OK")


def test_camel_case_events_are_grouped_by_session_and_stored_once(api):
    def said(number, session_id):
        return {
            "eventId": number,
            "sessionId": session_id,
            "eventType": "USER_MSG",
            "timestamp": 1700000000000,
            "payload": {"text": f"Message {number}"},
            "metadata": {"correlationId": "c", "retryCount": 1},
        }

    file = lines(said(1, "a"), said(2, "b"), said(3, "a"), said(3, "a"))

    first, _ = upload(api, file)["sessions"]

    log = events(find_session(first["name"]))
    assert [(e.event_id, e.correlation_id, e.retry_count, e.occurred_at) for e in log] == [
        (event_id, "c", 1, 1700000000 * 10**9) for event_id in ("1", "3")
    ]
    assert [session["added"] for session in upload(api, file)["sessions"]] == [0, 0]
    clash = lines(said(4, "a"), said(4, "a") | {"payload": {"text": "Other"}})
    assert "used twice" in upload(api, clash, expect=422)["detail"]
