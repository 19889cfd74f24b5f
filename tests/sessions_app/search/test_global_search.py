"""Search across sessions, through the API."""

import time

import pytest
from django.core.management import call_command

from agents_app.events import Trigger
from harness_site.redaction.actions import forget, redact
from sessions_app.access.groups import save_group
from sessions_app.access.tokens import create_token
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import (
    AssistantMsg,
    Observation,
    RunEnded,
    ToolResult,
    UserMsg,
    Verdict,
)
from sessions_app.models import Role, Session
from sessions_app.search import global_search, indexing
from tests.support import logs
from tests.support.agents import OPERATOR, make_agent, run, work
from tests.support.api import Api
from tests.support.archives import archive, archive_unmounted, finished
from tests.support.model_server import call, say


def found(api, **query):
    return [(hit["session"], hit["seq"]) for hit in api.get("/search", **query)["results"]]


def of_agent(name, agent):
    return Session.objects.create(name=name, agent=agent)


def reading(*types):
    save_group("few", types, actor=OPERATOR)
    return Api(create_token("reader", Role.VIEWER, groups=["few"]))


def test_an_event_holds_every_word_and_the_newest_comes_first(api, session):
    other = open_session("other")
    append(session, UserMsg(text="Stop gpu-node-17"), UserMsg(text="Stop gpu-node-170"))
    append(other, AssistantMsg(text="I stopped GPU-node-17 at noon."))
    append(session, AssistantMsg(text="gpu-node-17 is idle"))

    assert found(api, q="why was gpu-node-17 stopped") == [("other", 1), ("notes", 1)]
    assert found(api) == [("notes", 3), ("other", 1), ("notes", 2), ("notes", 1)]
    [hit] = api.get("/search", q="noon")["results"]
    assert (hit["event_type"], hit["snippet"]) == (
        "ASSISTANT_MSG",
        "I stopped GPU-node-17 at noon.",
    )
    assert found(api, q="noon\" OR \\ NOT * (' & ! :*") == [("other", 1)]


def test_it_narrows_by_agent_session_type_origin_and_time(api):
    first, second = of_agent("first", "Fleet"), of_agent("second", "fleet")
    early, late = append(first, UserMsg(text="tea"), AssistantMsg(text="tea"))
    append(second, Observation(text="tea"), origin="imported")

    assert found(api, q="tea", agent="Fleet") == [("first", 2), ("first", 1)]
    assert found(api, session="second") == found(api, origin="imported") == [("second", 1)]
    assert found(api, type="USER_MSG,OBSERVATION") == [("second", 1), ("first", 1)]
    assert found(api, since=early.timestamp, until=late.timestamp) == [("first", 1)]
    assert found(api, since=late.timestamp, until=early.timestamp) == []


def test_facts_find_what_real_runs_did(api, model, tools):
    rules = (
        '[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "{}"\nwhen = "args.id == {!r}"\n'
    )
    tools.answers["/status"] = (500, "down")
    agent = make_agent(model, tools.fleet + rules.format("deny", "a") + rules.format("ask", "b"))
    model.script(call("get_status"), call("stop_instance", id="a"), say("Done."))
    run(agent)
    model.script(call("stop_instance", id="b"))
    run(agent)
    verdict = Verdict(verdict="escalate", reason="The walrus is loose")
    append(agent.main_session, RunEnded(status="failed", error="Quota spent", verdict=verdict))

    def types(*facts, **query):
        hits = api.get("/search", fact=facts, **query)["results"]
        return [hit["event_type"] for hit in hits]

    assert types("tool:get_status") == ["TOOL_RESULT", "TOOL_CALL"]
    assert types("result:failed") == types("tool:get_status", "result:error") == ["TOOL_RESULT"]
    assert types("rule:hit") == ["APPROVAL_REQUESTED", "TOOL_RESULT"]
    assert types("rule:denied", "tool:stop_instance", "result:refused") == ["TOOL_RESULT"]
    assert types("status:failed", "verdict:escalate", q="quota walrus") == ["RUN_ENDED"]
    assert types("purpose:step") == ["MODEL_CALL"] * 4


def test_a_result_is_found_by_its_tool_though_its_call_was_indexed_long_before(api, session):
    append(session, logs.called("a", "launch"), logs.called("b", "stop"))
    work()
    append(session, logs.result("a"))
    assert found(api, fact="tool:launch") == [("notes", 3), ("notes", 1)]


def test_pages_hold_each_event_once_even_when_all_share_a_nanosecond(api, monkeypatch):
    now = time.time_ns()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: now)
        for name in "abc":
            append(open_session(name), *[UserMsg(text="tea")] * 3, UserMsg(text="tea " * 20_000))
    seen, page = [], {"next": 2**63 - 1}
    while page["next"]:
        page = api.get("/search", q="tea", limit=2, before=page["next"])
        seen += [(hit["session"], hit["seq"]) for hit in page["results"]]
    assert sorted(seen) == [(name, seq) for name in "abc" for seq in (1, 2, 3, 4)]


def test_words_far_apart_in_a_long_event_are_found_whatever_the_batches(api, session, monkeypatch):
    monkeypatch.setattr(indexing, "STEPS_PER_BATCH", 3)
    text = f"walrus {logs.prose(20_000)} narwhal {logs.prose(60_000)} the last dugong"
    append(session, ToolResult(call_id="1", text=text))
    while not indexing.catch_up(session, batches=1):
        pass
    assert found(api, q="walrus narwhal") == found(api) == [("notes", 1)]
    assert api.get("/search", q="dugong")["results"][0]["snippet"].endswith("the last dugong")


def test_it_says_when_the_index_lags_and_a_rebuilt_one_finds_the_same(api, monkeypatch):
    monkeypatch.setattr(global_search, "SESSIONS_CAUGHT_UP", 1)
    for name in "ab":
        append(open_session(name), UserMsg(text="tea"))
    assert [api.get("/search")["complete"] for _ in range(2)] == [False, True]
    call_command("reindex")
    assert found(api, q="tea") == [("b", 1), ("a", 1)]


def test_a_confined_token_learns_nothing_of_other_agents_or_the_audit_log(api, model):
    fleet = make_agent(model).main_session
    [mine] = append(fleet, UserMsg(text="tea"))
    append(of_agent("theirs", "other"), *[UserMsg(text="tea")] * 600)
    confined = Api.with_role("agent", "fleet")

    page = confined.get("/search", q="tea", limit=1)
    assert ([h["seq"] for h in page["results"]], page["next"]) == ([mine.seq], None)
    assert page["complete"]
    assert found(Api.with_role("agent")) == []
    confined.get("/search", agent="other", expect=403)
    confined.get("/search", session="theirs", expect=403)
    work()
    assert found(api, type="AUDIT") == []


def test_what_a_group_may_not_read_leaves_no_hit_and_no_next_page(session):
    verdict = Verdict(verdict="act", reason="merger")
    append(session, UserMsg(text="merger"), Trigger(reason="merger", source="other"))
    append(session, RunEnded(status="done", verdict=verdict), Trigger(reason="merger"))
    append(session, RunEnded(status="done"), UserMsg(text="merger"))
    api = reading("TRIGGER", "RUN_ENDED")

    page = api.get("/search", q="merger", limit=1)
    assert ([hit["seq"] for hit in page["results"]], page["next"]) == ([4], None)
    assert found(api) == [("notes", 5), ("notes", 4)]
    assert found(api, fact="status:done") == [("notes", 5)]
    for refused in ({"type": "USER_MSG"}, {"fact": "verdict:act"}, {"fact": "tool:x"}):
        api.get("/search", expect=403, **refused)


def test_a_redacted_event_stays_listed_without_its_words(api, session):
    chat = open_session("chat", user="ana")
    for each in (session, chat):
        append(each, UserMsg(text="walrus"), logs.called("a", "launch", what="walrus"))
    work()
    redact([("notes", 2)], actor=OPERATOR, reason="A leak")
    forget("user:ana", actor=OPERATOR)

    assert found(api, q="walrus") == [("notes", 1)]
    hits = api.get("/search", fact="tool:launch")["results"]
    assert [(hit["seq"], hit["snippet"]) for hit in hits] == [(2, "Redacted")] * 2


def test_an_archived_event_is_found_even_while_the_archive_is_away(api):
    finished("old", UserMsg(text="The walrus slept."))
    archive()
    assert api.get("/search", q="walrus")["results"][0]["snippet"] == "The walrus slept."
    with archive_unmounted():
        assert "cannot be reached" in api.get("/search", q="walrus")["results"][0]["snippet"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"q": "?!"}, "no word"),
        ({"q": "a" * 10_001}, "10,000"),
        ({"fact": "status:odd"}, "status:failed"),
        ({"since": "noon"}, "since"),
        ({"agent": "a\0"}, "agent"),
        ({"limit": 101}, "limit"),
    ],
)
def test_a_bad_search_is_refused_with_its_cause(api, query, cause):
    assert cause in api.get("/search", expect=422, **query)["detail"]
