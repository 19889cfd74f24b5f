"""Traces of what real agents did, through the API."""

import pytest

from agents_app.oversight.approvals import decide, pending
from harness_site.redaction.actions import redact
from harness_site.tracing import graph, traverse
from memory_app.models import Memory
from sessions_app.access.event_types import grantable_types
from sessions_app.access.groups import save_group
from sessions_app.access.tokens import create_token
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import fork_session
from sessions_app.log.append import append
from sessions_app.log.event import Draft
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Role
from tests.support.agents import OPERATOR, events, make_agent, run, skip_ahead, work
from tests.support.api import Api
from tests.support.archives import archive, finished
from tests.support.memories import eager_agent, extractor_says, keep, tell
from tests.support.model_server import call, say
from tests.support.pages import markup, signed_in, words

WATCHER = '[[agents.auditor.on]]\nagent = "fleet"\nevent_type = "APPROVAL_DECIDED"'


def edges(trace):
    """Each as the later node's kind, the relation, and the earlier node's kind."""
    kinds = {node["id"]: node["kind"] for node in trace["nodes"]}
    return [f"{kinds[e['target']]} {e['relation']} {kinds[e['source']]}" for e in trace["edges"]]


def kinds(trace):
    return [node["kind"] for node in trace["nodes"]]


def settle():
    for _ in range(2):
        work()
        skip_ahead(5)
    work()


@pytest.fixture
def incident(api, model, tools):
    """A webhook wakes fleet, whose call is approved, which wakes the auditor."""
    fleet = make_agent(model, tools.fleet)
    auditor = make_agent(model, WATCHER, name="auditor")
    model.script(call("delete_volume", id="walrus"), say("Deleted."), say("Noted."))
    api.post("/agents/fleet/triggers", {"reason": "Disk full"}, expect=202)
    settle()
    decide(pending().get(), "approve", actor=OPERATOR)
    settle()
    return fleet.main_session, auditor.main_session


def test_a_trace_leads_from_a_trigger_through_an_approval_to_another_agents_run(api, incident):
    fleet, auditor = incident
    [trigger] = events(fleet, "TRIGGER")
    fork_session(fleet, fleet.last_seq, actor=OPERATOR)
    trace = api.get("/trace", correlation_id=trigger.correlation_id)

    assert sorted(edges(trace)) == sorted(
        [
            *["RUN woken_by TRIGGER", "NOTICE part_of RUN", "ASSISTANT_MSG part_of RUN"] * 2,
            "TOOL_CALL part_of RUN",
            "APPROVAL_REQUESTED follows TOOL_CALL",
            "APPROVAL_DECIDED follows APPROVAL_REQUESTED",
            "TOOL_RESULT follows APPROVAL_DECIDED",
            "TRIGGER caused_by APPROVAL_DECIDED",
        ]
    )
    assert trace["cuts"] == []
    last = events(auditor, "ASSISTANT_MSG")[-1]
    for start in ({"session": "auditor", "seq": last.seq}, {"run_id": last.run_id}):
        assert api.get("/trace", **start)["nodes"] == trace["nodes"]

    viewer = signed_in("viewer")
    page = markup(viewer.get("/trace/", {"session": "fleet", "seq": trigger.seq}))
    assert "Woken by 1: Trigger" in words(page) and page.count('aria-current="true"') == 1
    assert all(viewer.get(node["url"]).status_code == 200 for node in trace["nodes"][:3])


def test_a_trace_stays_within_a_tokens_agent_and_a_groups_types(incident):
    fleet, _ = incident
    [trigger] = events(fleet, "TRIGGER")
    confined = Api.with_role("agent", "auditor")
    trace = confined.get("/trace", correlation_id=trigger.correlation_id)
    assert {node["session"] for node in trace["nodes"]} == {"auditor"}
    confined.get("/trace", run_id=events(fleet, "TOOL_CALL")[0].run_id, expect=404)
    confined.get("/trace", session="fleet", seq=1, expect=403)

    save_group("few", grantable_types() - {"TOOL_CALL"}, actor=OPERATOR)
    restricted = Api(create_token("reader", Role.VIEWER, groups=["few"]))
    trace = restricted.get("/trace", correlation_id=trigger.correlation_id)
    assert "TOOL_CALL" in kinds(trace) and "walrus" not in str(trace)
    restricted.get("/trace", memory=keep("Tea is at four.").pk, expect=403)


def test_redacted_and_archived_events_keep_their_places(api, incident):
    fleet, _ = incident
    start = {"session": "fleet", "seq": events(fleet, "TOOL_CALL")[0].seq}
    before = api.get("/trace", **start)
    redact([("fleet", start["seq"])], actor=OPERATOR, reason="A leak")
    after = api.get("/trace", **start)
    assert edges(after) == edges(before) and "walrus" not in str(after)

    finished("old", *(Draft(UserMsg(text=text), correlation_id="c") for text in "ab"))
    archive()
    trace = api.get("/trace", correlation_id="c")
    assert [node["text"] for node in trace["nodes"]] == ["a", "b"]
    assert edges(trace) == ["USER_MSG follows USER_MSG"]


def test_every_trigger_of_a_burst_and_feedback_in_mid_run_lead_to_the_run(api, model, tools):
    fleet = make_agent(model, tools.fleet).main_session
    model.script(call("delete_volume", id="v"), say("Left it."))
    for reason in ("First", "Second"):
        api.post("/agents/fleet/triggers", {"reason": reason}, expect=202)
    settle()
    feedback = give_feedback(fleet, "Leave it.", actor=OPERATOR)
    decide(pending().get(), "deny", actor=OPERATOR)
    work()

    trace = api.get("/trace", run_id=events(fleet, "TOOL_CALL")[0].run_id)
    assert {"RUN woken_by TRIGGER", "RUN read TRIGGER", "MODEL_CALL read FEEDBACK"} < {
        *edges(trace)
    }
    assert "TOOL_CALL" in kinds(api.get("/trace", correlation_id=feedback.correlation_id))


def test_a_run_that_no_model_answered_is_still_tied_to_what_woke_it(api, model):
    fleet = make_agent(model).main_session
    feedback = give_feedback(fleet, "Look.", actor=OPERATOR)
    [queued] = api.get("/runs")["runs"]
    api.post(f"/runs/{queued['id']}/cancel")
    found = edges(api.get("/trace", session="fleet", seq=feedback.seq))
    assert found == ["RUN woken_by FEEDBACK", "NOTICE part_of RUN"]


def test_a_memory_leads_back_to_its_source_and_on_to_the_runs_that_saw_it(api, model, monkeypatch):
    agent = eager_agent(model)
    extractor_says(model, [{"text": "The freeze starts at nine."}])
    told = tell(agent.main_session, "The freeze starts at nine.")
    order = give_feedback(
        agent.main_session, "Be brief.", actor=OPERATOR, standing=True, wake=False
    )
    runs = [run(agent, "When does the freeze start?") for _ in range(3)]
    memory = Memory.objects.get()

    trace = api.get("/trace", memory=memory.pk)
    assert sorted(edges(trace)) == ["MEMORY learned_from FEEDBACK", *["RUN saw MEMORY"] * 3]
    assert kinds(api.get("/trace", session="fleet", seq=told.seq)).count("RUN") == 3

    # The last run recalled nothing itself, but had the memory and the order in its context.
    trace = api.get("/trace", run_id=runs[-1].pk)
    assert {"RUN saw MEMORY", "RUN saw FEEDBACK", "MEMORY learned_from FEEDBACK"} < {*edges(trace)}
    assert kinds(trace).count("RUN") == 1 and order.seq in [n["seq"] for n in trace["nodes"]]

    monkeypatch.setattr(traverse, "MAX_READERS", 2)
    trace = api.get("/trace", memory=memory.pk)
    assert [n["run_id"] for n in trace["nodes"] if n["kind"] == "RUN"] == [r.pk for r in runs[1:]]
    assert trace["cuts"] == ["Only the last 2 runs that saw a memory are shown."]
    Api.with_role("agent", "other").get("/trace", memory=memory.pk, expect=404)


def test_a_large_trace_is_cut_says_so_and_keeps_what_was_asked_about(api, session):
    append(session, *(Draft(UserMsg(text="Hi"), run_id="r") for _ in range(400)))
    trace = api.get("/trace", session="notes", seq=400)
    assert len(trace["nodes"]) == graph.MAX_NODES and trace["nodes"][-1]["id"] == trace["focus"]
    assert "It stops at 150 nodes." in trace["cuts"]
    assert "cut short" in markup(signed_in("viewer").get("/trace/?run_id=r"))


def test_a_trace_needs_one_start_that_exists(api, session):
    for query in ({}, {"session": "notes"}, {"memory": 1, "run_id": "r"}, {"run_id": "\0"}):
        api.get("/trace", expect=422, **query)
    for query in ({"memory": 7}, {"correlation_id": "c"}, {"session": "notes", "seq": 1}):
        api.get("/trace", expect=404, **query)


def test_the_short_id_that_a_thread_shows_is_traced_unless_two_runs_share_it(api, model):
    main = (fleet := make_agent(model)).main_session
    whole = str(run(fleet, "Hello").pk)
    short, operator = whole[-8:], signed_in("operator")
    assert short in words(markup(operator.get("/sessions/fleet/")))

    assert operator.get("/trace/", {"run_id": short}).status_code == 200
    assert api.get(f"/trace?run_id={short}") == api.get(f"/trace?run_id={whole}")
    append(main, Draft(UserMsg(text="Another"), run_id=f"imported-run-{short}"))
    assert api.get(f"/trace?run_id={short}", expect=409)["code"] == "ambiguous_run"
