import pytest

from agents_app.models import Alert
from agents_app.runs.queue import run_now
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.orders import retire_order
from sessions_app.actions.state import update_state
from sessions_app.context.checkpoints import correct_summary, request_summary, reset_context
from sessions_app.context.compaction import dropped_identifiers
from sessions_app.context.derive import derive_context, derive_messages
from sessions_app.context.rebuild import rebuild
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, UserMsg
from tests.support import logs
from tests.support.agents import (
    OPERATOR,
    agent_file,
    apply_text,
    events,
    is_summary_request,
    make_agent,
    run,
    said,
    said_undated,
    skip_ahead,
    work,
)
from tests.support.model_server import call, default_counter, fail, say

pytestmark = pytest.mark.usefixtures("db")

BULLETS = "\n".join(f"- Point {word}." for word in ("one", "two", "three", "four", "five"))
SMALL = "[agents.fleet.context]\nmax_tokens = 6000\n"


@pytest.fixture
def model(model):
    model.summary = say(BULLETS)
    model.respond = lambda body: model.summary if is_summary_request(body) else say("Noted.")
    return model


@pytest.fixture
def fleet(model):
    return make_agent(model, SMALL, model_extra="retries = 0")


def fill(agent, tokens, text=logs.prose):
    """Append a conversation until the context would hold about this many more tokens."""
    session, added = agent.main_session, 0
    while added < tokens:
        pair = UserMsg(text=text(600, seed=session.last_seq)), AssistantMsg(text="I see.")
        added += sum(event.tokens + 5 for event in append(session, *pair))


def fill_to(agent, tokens):
    fill(agent, tokens - derive_context(agent.main_session).tokens)


def summaries(agent):
    return [event.body for event in events(agent.main_session, "SUMMARY")]


def steps(model):
    return [request for request in model.requests if not is_summary_request(request)]


def test_by_default_a_summary_comes_at_25000_tokens_and_keeps_the_newest_10000(model):
    agent = make_agent(model)
    fill(agent, 23_500)
    work()
    assert model.requests == []

    fill(agent, 1_500)
    work()

    context = derive_context(agent.main_session)
    kept = sum(entry.tokens for turn in context.turns for entry in turn.entries)
    assert 9_700 < kept <= 10_000
    assert [(s.text, s.method, s.first) for s in summaries(agent)] == [(BULLETS, "model", 1)]
    assert derive_messages(agent.main_session)[1] == {
        "role": "user",
        "content": f"Summary of earlier events:\n{BULLETS}",
    }
    assert "5 to 10 plain-text bullets" in said(model.requests[0], "system")[0]


def test_a_summary_folds_in_the_previous_one(fleet, model):
    for _ in range(2):
        fill_to(fleet, 5_000)
        work()

    first, second = summaries(fleet)
    assert second.first == first.through + 1
    assert f"Previous summary:\n{BULLETS}" in said(model.requests[-1], "user")[0]


def test_the_summary_model_can_be_another(model):
    other = f'[models.cheap]\nbase_url = "{model.url}/v1"\nmodel = "cheap"\n'
    agent = make_agent(model, f'summary_model = "cheap"\n{SMALL}{other}')
    fill(agent, 5_000)
    work()
    assert {request["model"] for request in model.requests} == {"cheap"}


@pytest.mark.parametrize(
    "bad",
    [
        fail(429, "Slow down."),
        say(" \n"),
        say("- Cut of", finish="length"),
        say(logs.prose(30_000)),
    ],
    ids=["429", "blank", "cut off", "too long"],
)
def test_a_bad_summary_is_never_stored_and_is_retried(fleet, model, bad):
    model.summary = bad
    fill_to(fleet, 5_000)
    work()
    assert (summaries(fleet), len(model.requests)) == ([], 1)

    model.summary = say(BULLETS)
    skip_ahead(5)
    work()
    assert [summary.text for summary in summaries(fleet)] == [BULLETS]


def test_a_summary_that_keeps_failing_is_not_paid_for_while_nothing_happens(fleet, model):
    model.summary = say("")
    fill_to(fleet, 5_000)
    for _ in range(10):
        work()
        skip_ahead(600)
    assert len(model.requests) == 5

    model.summary = say(BULLETS)
    fill(fleet, 1)
    work()
    assert len(summaries(fleet)) == 1


def test_a_summary_no_smaller_than_its_source_is_rejected(fleet, model):
    fill(fleet, 400)
    model.summary = say(logs.prose(2_500))
    request_summary(fleet.main_session, actor=OPERATOR)
    work()
    assert (summaries(fleet), len(model.requests)) == ([], 1)


def test_at_the_cap_a_failing_summariser_gives_way_to_a_marked_digest(fleet, model):
    model.summary = fail(500, "The summariser is down.")
    give_feedback(fleet.main_session, "Prefer spot instances.", actor=OPERATOR, wake=False)
    run(fleet)
    fill(fleet, 9_000)

    assert run(fleet).status == "done"

    [digest] = summaries(fleet)
    assert digest.method == "digest"
    opening = said(steps(model)[-1], "user")[0]
    assert "made without a model" in opening
    assert "Prefer spot instances." in opening
    warnings = [event.body for event in events(fleet.main_session, "WARNING")]
    assert [warning.code for warning in warnings] == ["summariser", "digest"]
    assert "The summariser is down." in warnings[1].text
    assert Alert.objects.count() == 2


def test_at_the_cap_a_run_waits_for_a_summary_without_holding_a_worker(fleet, model):
    fill(fleet, 9_000)
    started = run_now(fleet, actor=OPERATOR)

    work(jobs=False)
    started.refresh_from_db()
    assert (started.status, started.lease_until, model.requests) == ("queued", None, [])

    work()
    started.refresh_from_db()
    assert (started.status, summaries(fleet)[-1].method) == ("done", "model")


def test_a_run_does_not_wait_for_ever_for_a_summariser_that_hangs(fleet, model):
    fill(fleet, 9_000)
    run_now(fleet, actor=OPERATOR)
    work(jobs=False)

    skip_ahead(121)
    work(jobs=False)

    assert [summary.method for summary in summaries(fleet)] == ["digest"]
    assert len(steps(model)) == 1


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
@pytest.mark.parametrize("text", logs.TEXTS)
def test_the_cap_holds_by_the_providers_count(model, text, protocol):
    agent = make_agent(model, SMALL, protocol=protocol)

    for number, size in enumerate([500, 3_000, 3_000, 40_000, 1_500, 3_000, 200, 6_000]):
        assert run(agent, text(size, seed=number)).status == "done"

    assert max(map(default_counter, model.requests)) <= 6_000
    assert summaries(agent)


def test_a_40000_token_message_fits_an_8000_token_window_and_so_does_its_summary(model):
    model.window = 8_000
    agent = make_agent(model, model_extra="context_window = 8000")

    for number in range(4):
        assert run(agent, logs.prose(180_000, seed=number)).status == "done"

    assert "read_event(seq=2)" in said_undated(model.requests[0], "user")[0]
    assert summaries(agent)
    assert not any(event.body.error for event in events(agent.main_session, "MODEL_CALL"))


def test_a_backlog_larger_than_the_window_is_summarised_in_parts_that_all_rebuild(fleet, model):
    fill(fleet, 20_000)
    work()

    calls = events(fleet.main_session, "MODEL_CALL")
    assert len(calls) > 3
    assert len(summaries(fleet)) == 1
    assert [rebuild(fleet.main_session, event.body).body for event in calls] == model.requests
    source = "".join(said(request, "user")[0] for request in model.requests)
    covered = range(2, summaries(fleet)[0].through + 1)
    assert [seq for seq in covered if source.count(f"[{seq}] ") != 1] == []


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_an_overflow_leads_to_compaction_and_a_retry(model, protocol):
    model.window = 5_000
    agent = make_agent(model, protocol=protocol)
    fill(agent, 8_000)

    assert run(agent, "What now?").status == "done"

    assert "What now?" in str(steps(model)[-1])
    assert summaries(agent)[-1].method == "model"
    assert derive_context(agent.main_session).limits.max_tokens < 5_000


def test_an_overflow_that_names_no_window_is_compacted_too(fleet, model):
    fill(fleet, 3_000)
    model.script(fail(400, "Too much.", code="context_length_exceeded"))

    assert run(fleet, "What now?").status == "done"
    assert default_counter(steps(model)[1]) < default_counter(steps(model)[0]) * 0.6


def test_an_overflow_that_nothing_cures_fails_the_run(fleet, model):
    model.respond = lambda body: fail(400, "Too much.", code="context_length_exceeded")
    assert run(fleet, "Hello").status == "failed"
    assert len(model.requests) == 5


def test_instructions_that_outgrow_the_window_fail_clearly_and_summarise_nothing(model):
    model.window = 600
    agent = make_agent(model)
    fill(agent, 500)

    assert "leave no room under the cap" in run(agent).error
    assert not any(map(is_summary_request, model.requests))


def test_a_standing_order_and_state_outlast_three_summaries_and_enter_none(fleet, model):
    give_feedback(fleet.main_session, "never email suppliers", actor=OPERATOR, standing=True)
    update_state(fleet.main_session, {"target": 8}, actor=OPERATOR)
    while len(summaries(fleet)) < 3:
        fill(fleet, 1_500)
        run(fleet)

    for request in model.requests:
        expected = 0 if is_summary_request(request) else 1
        assert str(request).count("never email suppliers") == expected
    assert 'Your working state is now:\n{"target":8}' in said(steps(model)[-1])


def test_a_retired_order_is_announced_and_is_gone_after_the_next_summary(fleet, model):
    session = fleet.main_session
    order = give_feedback(session, "never email suppliers", actor=OPERATOR, standing=True)
    fill(fleet, 3_000)
    retire_order(session, order.body.order_id, actor=OPERATOR)
    run(fleet)
    assert "no longer applies:\nnever email suppliers" in said_undated(steps(model)[-1])[-1]

    request_summary(session, actor=OPERATOR)
    work()

    assert "never email suppliers" not in str(derive_messages(session))


def test_feedback_during_a_summary_is_answered_at_once_and_makes_no_second_summary(fleet, model):
    def summarise_slowly(body):
        give_feedback(fleet.main_session, "Leave i-2 alone.", actor=OPERATOR)
        work(jobs=False)
        assert "Leave i-2 alone." in str(steps(model)[-1])
        return say(BULLETS)

    fill_to(fleet, 4_000)
    run(fleet)
    fill_to(fleet, 5_000)
    model.script(summarise_slowly)
    work()

    assert len(summaries(fleet)) == 1
    assert "Leave i-2 alone." in str(derive_messages(fleet.main_session))


def test_feedback_that_no_step_has_read_outlasts_a_summary_until_it_is_read(fleet, model):
    give_feedback(fleet.main_session, "Leave i-2 alone.", actor=OPERATOR, wake=False)
    for _ in range(2):
        fill(fleet, 6_000)
        work()
    run(fleet)
    assert "Leave i-2 alone." in str(steps(model)[-1])

    fill(fleet, 6_000)
    work()
    assert "Leave i-2 alone." not in str(derive_messages(fleet.main_session))


@pytest.mark.parametrize("cap", [1_500, 2_000, 3_000])
def test_under_a_tight_cap_each_step_still_reads_its_input_and_observation(model, tools, cap):
    tools.answers["/status"] = lambda request: (
        f"Reading {len(tools.received)}. " + logs.records(4_000)
    )
    context = f"[agents.fleet.context]\nmax_tokens = {cap}"
    agent = make_agent(model, f'observe = "get_status"{tools.fleet}{context}')

    for number in range(1, 5):
        assert run(agent, f"Question {number}?").status == "done"
        assert f"Question {number}?" in said(steps(model)[-1])
        assert f"Reading {number}." in str(steps(model)[-1])
    assert max(map(default_counter, model.requests)) <= cap


def test_a_question_that_awaits_its_answer_outlasts_a_reset(fleet, model):
    run(fleet, "An old question.")
    run_now(fleet, actor=OPERATOR, text="A new question.")

    reset_context(fleet.main_session, actor=OPERATOR)
    work()

    assert [text for text in said(steps(model)[-1]) if "question" in text] == ["A new question."]


def test_a_summary_that_a_reset_overtook_is_dropped(fleet, model):
    fill(fleet, 5_000)
    model.script(lambda body: reset_context(fleet.main_session, actor=OPERATOR) and say(BULLETS))
    work()
    assert summaries(fleet) == []


def test_a_server_that_truncates_is_reported_and_calibrates_nothing(model):
    agent = make_agent(model)
    fill(agent, 12_000)
    model.script(say("Fine.", usage=2_050))

    run(agent)

    [warning] = events(agent.main_session, "WARNING")
    assert "counted 2,050" in warning.body.text
    assert derive_context(agent.main_session).tokens > 12_000


def test_a_reset_in_mid_run_keeps_orders_and_lets_the_run_finish(model, tools):
    agent = make_agent(model, tools.fleet)
    session = agent.main_session
    give_feedback(session, "never email suppliers", actor=OPERATOR, standing=True, wake=False)
    tools.answers["/stop/i-1"] = lambda request: (
        reset_context(session, actor=OPERATOR) and "stopped"
    )
    model.script(call("stop_instance", id="i-1"))

    assert run(agent, "An old question.").status == "done"

    after = str(model.requests[1])
    assert "An old question." not in after
    assert "never email suppliers" in after
    assert "stopped" in after
    assert len(tools.received) == 1


class TestAnOperator:
    @pytest.fixture
    def summary(self, fleet, model):
        append(
            fleet.main_session, UserMsg(text="Move i-0abc12 to gpu-node-17 by 10am, ticket 48151.")
        )
        fill(fleet, 1_500)
        model.summary = say("- Something was moved to GPU-node-17.")
        request_summary(fleet.main_session, actor=OPERATOR)
        work()
        return events(fleet.main_session, "SUMMARY")[0]

    def test_sees_which_identifiers_a_summary_dropped(self, fleet, summary):
        assert dropped_identifiers(fleet.main_session, summary) == ["i-0abc12", "48151"]

    def test_corrects_a_summary_by_appending(self, fleet, summary, api):
        path = f"/sessions/fleet/summaries/{summary.seq}/correction"
        api.post(path, {"text": "- Moved i-0abc12 to gpu-node-17."})

        old, new = events(fleet.main_session, "SUMMARY")
        assert (old, new.body.through) == (summary, summary.body.through)
        assert derive_messages(fleet.main_session)[1]["content"].endswith("to gpu-node-17.")
        assert dropped_identifiers(fleet.main_session, new) == ["48151"]
        assert "not the summary in use" in api.post(path, {"text": "- Again."}, 409)["detail"]

    def test_cannot_correct_a_summary_past_its_room(self, fleet, summary):
        with pytest.raises(Invalid) as refused:
            correct_summary(fleet.main_session, summary.seq, logs.prose(9_000), actor=OPERATOR)
        assert refused.value.code == "summary_over_budget"

    def test_is_told_when_there_is_nothing_to_summarise(self, fleet):
        with pytest.raises(Conflict) as refused:
            request_summary(fleet.main_session, actor=OPERATOR)
        assert refused.value.code == "nothing_to_summarise"

    def test_is_told_when_nothing_would_write_the_summary(self, fleet, model, api):
        apply_text(agent_file(model, "external = true", name="support"))
        api.post("/agents/fleet/pause")

        assert "external" in api.post("/sessions/support/summaries", expect=409)["detail"]
        assert "paused" in api.post("/sessions/fleet/summaries", expect=409)["detail"]
