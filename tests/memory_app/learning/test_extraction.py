import json
from datetime import timedelta

import pytest
from django.utils import timezone

from agents_app.oversight.budgets import spent_today
from agents_app.oversight.pausing import pause_agent, resume_agent
from memory_app.learning import extraction
from memory_app.models import Memory
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import fork_session, set_paused
from sessions_app.log.append import append
from sessions_app.log.payloads import Feedback, Summary, UserMsg
from sessions_app.work import jobs
from tests.support.agents import OPERATOR, events, make_agent, run, said, skip_ahead, work
from tests.support.memories import (
    eager_agent,
    every_request_rebuilds,
    extractions,
    extractor_says,
    stored,
    tell,
)
from tests.support.model_server import fail, say

pytestmark = pytest.mark.usefixtures("db")

FACT = "Host a7 serves billing."


def later(monkeypatch, **gap):
    now = timezone.now
    monkeypatch.setattr(timezone, "now", lambda: now() + timedelta(**gap))
    work()


def retry():
    skip_ahead(600)
    work()


def test_several_messages_cost_one_call_once_the_session_is_idle(model, monkeypatch):
    fleet = make_agent(model)
    extractor_says(model, [{"text": FACT, "kind": "fact", "entities": ["billing", "Mars"]}])
    source = tell(fleet.main_session, FACT)
    tell(fleet.main_session, "That is all.")
    assert (extractions(model), jobs.backlog()) == ([], 0)

    later(monkeypatch, seconds=61)

    [memory] = Memory.objects.all()
    assert stored() == [(FACT, "agent:fleet", "active")]
    assert [each.event_id for each in memory.sources.all()] == [source.event_id]
    assert sorted(map(str, memory.entities.all())) == ["a7", "billing"]
    assert len(extractions(model)) == 1
    assert spent_today(fleet).tokens > 0
    assert every_request_rebuilds(fleet.main_session)


def test_quiet_runs_never_cost_a_call(model, tools, monkeypatch):
    make_agent(model, 'every = "1m"\nobserve = "get_status"' + tools.fleet)
    for capacity in range(3):
        tools.answers["/status"] = {"capacity": capacity}
        skip_ahead(61)
        work()
    assert len(model.requests) == 3

    later(monkeypatch, hours=2)

    assert extractions(model) == []


@pytest.mark.parametrize(
    "bad",
    [
        say("Sure! Here you go."),
        say(""),
        say('Answer with JSON only, {"memories": []} if there is nothing.'),
        say('{"memories": [{"text": "Host a7'),
        say('{"memories": []}', finish="length"),
        say('{"memories": "none"}'),
        say('{"memories": [7, null, [], {"text": 5}]}'),
        say("[" * 5000, chunk_size=5000),
        fail(400),
        [{"text": FACT, "sources": []}],
        [{"text": FACT, "sources": [999]}],
        [{"text": FACT, "sources": [1]}],
        [{"text": "Penguins are birds.", "cites": FACT}],
    ],
)
def test_an_unusable_answer_stores_nothing_loses_nothing_and_is_retried(model, bad):
    fleet = eager_agent(model)
    extractor_says(model, bad, [{"text": FACT}])

    tell(fleet.main_session, FACT)
    assert stored() == []
    retry()

    assert stored() == [(FACT, "agent:fleet", "active")]
    assert every_request_rebuilds(fleet.main_session)


def test_an_invalid_memory_is_rejected_in_the_thread_and_the_valid_one_kept(model):
    fleet = eager_agent(model)
    answer = [
        {"text": FACT, "sources": ["2"], "kind": ["x"], "importance": 99, "until": "soon"},
        {"text": "Host a8 serves mail.", "sources": [2, 77]},
    ]
    extractor_says(model, say(f"Here:\n```json\n{json.dumps({'memories': answer})}\n```"))

    tell(fleet.main_session, FACT)

    assert stored() == [(FACT, "agent:fleet", "active")]
    [written] = events(fleet.main_session, "MEMORIES_WRITTEN")
    assert [outcome.result for outcome in written.body.outcomes] == ["added", "rejected"]


def test_a_lone_memory_is_read_without_its_speaker_or_an_end_date_of_today(model):
    fleet = eager_agent(model)
    answer = {"text": f"User: {FACT}", "sources": 2, "until": f"{timezone.now():%Y-%m-%d}"}
    extractor_says(model, say(json.dumps(answer)))

    tell(fleet.main_session, FACT)

    assert list(Memory.objects.values_list("text", "valid_until")) == [(FACT, None)]


def test_when_the_model_never_answers_usably_a_person_gets_the_messages(model):
    fleet = eager_agent(model)
    model.respond = lambda request: say("I cannot.")

    tell(fleet.main_session, FACT)
    for _ in range(extraction.MAX_BAD_ANSWERS + 3):
        retry()

    assert len(extractions(model)) == extraction.MAX_BAD_ANSWERS
    assert stored() == [(FACT, "agent:fleet", "proposed")]
    assert events(fleet.main_session, "WARNING")[0].body.code == "extractor"


def test_a_batch_that_the_provider_always_refuses_goes_to_a_person_too(model, monkeypatch):
    monkeypatch.setattr(extraction, "MAX_BAD_ANSWERS", 2)
    fleet = eager_agent(model)
    model.respond = lambda request: fail(400)

    tell(fleet.main_session, FACT)
    for _ in range(3):
        retry()

    assert len(extractions(model)) == 2
    assert stored() == [(FACT, "agent:fleet", "proposed")]
    assert events(fleet.main_session, "WARNING")[0].body.code == "extractor"


def test_a_message_that_fits_a_batch_is_read_whole_and_rebuilds_in_a_fork(model):
    session = eager_agent(model).main_session
    extractor_says(model)
    padding = "The racks are tall. " * 400
    tell(session, f"{padding}{FACT} {padding}")

    fork = fork_session(session, len(events(session)), actor=OPERATOR)

    assert every_request_rebuilds(fork)
    assert FACT in said(extractions(model)[0])[1]


def test_summaries_standing_orders_and_imported_events_are_not_sources(model):
    session = eager_agent(model).main_session
    extractor_says(model)
    append(session, Summary(text="SUMMARISED"))
    append(session, UserMsg(text="IMPORTED"), origin="imported")
    give_feedback(session, "ORDERED", actor=OPERATOR, standing=True, wake=False)

    tell(session, FACT)

    [request] = extractions(model)
    assert [line for line in said(request)[1].splitlines() if line.startswith("[")] == [
        f"[5] Feedback from your operator: {FACT}"
    ]


def test_nothing_is_read_while_paused_or_off_or_in_a_fork(model):
    fleet, silent = eager_agent(model), eager_agent(model, "memory = false", name="silent")
    extractor_says(model, [{"text": FACT}])
    fork = fork_session(fleet.main_session, 1, actor=OPERATOR)
    set_paused(fork, False, actor=OPERATOR)
    tell(fork, FACT)
    run(silent, FACT)
    pause_agent(fleet, actor=OPERATOR)
    tell(fleet.main_session, FACT)
    assert extractions(model) == []
    assert "remember" not in str(model.requests[0]["tools"])

    resume_agent(fleet, actor=OPERATOR)
    work()

    assert stored() == [(FACT, "agent:fleet", "active")]


def test_an_agent_out_of_budget_makes_no_call_and_leaves_no_backlog(model):
    fleet = eager_agent(model, "budget = { tokens_per_day = 10 }")

    tell(fleet.main_session, FACT)

    assert (model.requests, jobs.backlog()) == ([], 0)


def test_a_long_stretch_is_read_whole_in_requests_that_fit_the_window(model):
    model.window = 2000
    fleet = eager_agent(model, "builtin_tools = []", model_extra="context_window = 2000")
    extractor_says(model, otherwise="- A summary.")
    notes = [Feedback(text=f"Note {n}. " + "The racks are tall. " * 20) for n in range(12)]
    append(fleet.main_session, *notes, Feedback(text="Note 12. " + "word " * 5000))

    work()

    read = "".join(said(request)[1] for request in extractions(model))
    assert [read.count(f"Note {n}. ") for n in range(13)] == [1] * 13
    assert not any(call.body.error for call in events(fleet.main_session, "MODEL_CALL"))


def test_a_secret_that_the_model_writes_is_masked(model):
    key = "sk-" + "a1" * 20
    fleet = eager_agent(model)
    extractor_says(model, [{"text": f"Billing has the key {key}", "cites": FACT}])

    tell(fleet.main_session, FACT)

    assert key not in str(stored()) + str(list(Memory.objects.get().revisions.values()))
