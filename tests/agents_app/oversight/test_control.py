"""Pausing, cancelling, budgets, and what stops an agent by itself."""

from datetime import timedelta

import pytest
from django.db.models import F

from agents_app.loop.end import cancel_run
from agents_app.models import Agent, Run, Spend
from agents_app.oversight.budgets import spent_today
from agents_app.oversight.pausing import pause_agent
from agents_app.runs.queue import run_now
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from tests.support import logs
from tests.support.agents import OPERATOR, events, make_agent, run, said, skip_ahead, types, work
from tests.support.model_server import call, calls, fail, say

pytestmark = pytest.mark.usefixtures("db")


def alerts(api):
    return [alert["text"] for alert in api.get("/alerts")["alerts"]]


def cancel():
    cancel_run(Run.objects.get(), actor=OPERATOR)


def test_a_paused_agent_keeps_feedback_for_when_it_is_resumed(model, api):
    agent = make_agent(model, 'every = "1m"')
    api.post("/agents/fleet/pause")
    give_feedback(agent.main_session, "Hello?", actor=OPERATOR)
    skip_ahead(3_600)
    work()
    assert model.requests == []
    assert "paused" in api.post("/agents/fleet/runs", expect=409)["detail"]

    api.post("/agents/fleet/resume")
    work()

    assert "Hello?" in str(model.requests[0])
    assert alerts(api) == []


def test_a_pause_in_mid_run_holds_back_the_next_call(model, tools, api):
    agent = make_agent(model, tools.fleet)
    model.script(lambda body: pause_agent(agent, actor=OPERATOR) and call("stop_instance", id="a"))

    assert (run(agent).status, tools.received) == ("queued", [])

    api.post("/agents/fleet/resume")
    work()
    assert (Run.objects.get().status, len(tools.received)) == ("done", 1)


def test_all_agents_pause_and_resume_at_once(model, api):
    for name in ("fleet", "janitor"):
        make_agent(model, name=name)
    assert [agent["paused"] for agent in api.post("/pause")["agents"]] == [True, True]
    assert [agent["paused"] for agent in api.post("/resume")["agents"]] == [False, False]


def test_cancelling_in_mid_stream_hangs_up_and_runs_nothing(model, tools):
    def cancel_and_keep_talking(sent):
        if sent == 2:
            cancel()
        model.hung_up.wait(0.02)

    agent = make_agent(model, tools.fleet)
    reply = calls(("stop_instance", {"id": "a"}), text="word " * 2_000, chunk_size=5)
    model.script(reply.pausing(cancel_and_keep_talking))

    assert run(agent).status == "cancelled"

    assert model.hung_up.wait(10)
    assert (tools.received, types(agent.main_session)[-1]) == ([], "RUN_ENDED")
    assert "ASSISTANT_MSG" not in types(agent.main_session)


def test_cancelling_during_a_write_keeps_its_result_and_drops_the_rest(model, tools):
    agent = make_agent(model, tools.fleet)
    tools.answers["/stop/a"] = lambda request: cancel() or "stopped"
    model.script(calls(("stop_instance", {"id": "a"}), ("stop_instance", {"id": "b"})))

    assert run(agent).status == "cancelled"

    results = [event.body.text[:8] for event in events(agent.main_session, "TOOL_RESULT")]
    assert (results, len(tools.received)) == (["stopped", "Not run."], 1)


def test_cancelling_a_waiting_run_withdraws_its_request(model, tools, api):
    agent = make_agent(model, tools.fleet)
    model.script(call("delete_volume", id="v"))
    waiting = run(agent)

    assert api.post(f"/runs/{waiting.id}/cancel")["status"] == "cancelled"

    assert [each["status"] for each in api.get("/approvals")["approvals"]] == ["withdrawn"]
    api.post(f"/runs/{waiting.id}/cancel", expect=409)
    assert run(agent).status == "done"


def test_the_next_run_is_told_that_a_request_was_cancelled(model):
    agent = make_agent(model)
    run_now(agent, actor=OPERATOR, text="Stop every instance now.")
    cancel()

    run(agent)

    request, cancellation, waking = said(model.requests[0], "user")
    assert request == "Stop every instance now."
    assert "Do not carry out a one-off request" in cancellation
    assert "You were woken by your operator" in waking


def test_feedback_after_a_cancellation_gets_a_run_of_its_own(model, tools):
    def cancel_and_redirect(request):
        cancel()
        give_feedback(agent.main_session, "Do this instead.", actor=OPERATOR)
        return "stopped"

    agent = make_agent(model, tools.fleet)
    tools.answers["/stop/a"] = cancel_and_redirect
    model.script(call("stop_instance", id="a"))

    assert run(agent, "Clean up.").status == "cancelled"
    assert said(model.requests[1])[-1].endswith("Do this instead.")


def test_a_pause_while_observing_starts_no_model_call(model, tools):
    agent = make_agent(model, 'observe = "get_status"' + tools.fleet)
    tools.answers["/status"] = lambda request: pause_agent(agent, actor=OPERATOR) and "fine"
    assert (run(agent).status, model.requests) == ("queued", [])


def test_input_that_meets_an_outage_is_tried_again_and_then_reported(model, api):
    agent = make_agent(model, model_extra="retries = 0")
    model.respond = lambda body: fail(503, "Down.")
    give_feedback(agent.main_session, "Scale up.", actor=OPERATOR)

    attempts = []
    for _ in range(12):
        work()
        attempts.append(len(model.requests))
        skip_ahead(60)

    assert attempts == [1] + [2] * 5 + [3] * 6
    assert alerts(api)[0].startswith("3 runs in a row have failed")


def test_a_retry_does_not_hold_up_the_schedule(model):
    agent = make_agent(model, 'every = "10s"', model_extra="retries = 0")
    model.script(fail(503, "Down."))
    run(agent, "Scale up.")

    skip_ahead(10)
    work()

    assert list(Run.objects.order_by("created_at").values_list("status", flat=True)) == [
        "failed",
        "done",
    ]


def test_input_that_meets_a_spent_budget_waits_for_it_to_be_raised(model, tools):
    def with_budget(tokens):
        budget = f"\n[agents.fleet.budget]\ntokens_per_day = {tokens}"
        return make_agent(model, 'observe = "get_status"' + tools.fleet + budget)

    assert run(with_budget(1), "Scale up.").status == "failed"
    assert tools.received == []

    with_budget(100_000)
    work()

    assert "Scale up." in said(model.requests[0])


def test_one_failing_conversation_is_paused_alone(model, api):
    agent = make_agent(model, "max_failed_runs = 2")
    chat = open_session("chat", agent="fleet", user="42")
    model.respond = lambda body: fail(400, "Refused.") if "Odd" in str(body) else say("Fine.")

    for _ in range(2):
        assert (run(agent, "Odd.", chat).status, run(agent).status) == ("failed", "done")

    assert (api.get("/sessions/chat")["paused"], api.get("/agents/fleet")["paused"]) == (
        True,
        False,
    )


def test_every_halt_raises_an_alert_of_its_own(model, api):
    agent = make_agent(model)
    for reason in ("Bad key.", "Worse key."):
        model.script(fail(401, reason))
        run(agent)
        api.post("/agents/fleet/resume")
    assert [text.split(": ")[-1] for text in alerts(api)] == ["Bad key.", "Worse key."]


def test_a_token_budget_alerts_at_80_and_100_percent_and_stops_the_calls(model, api):
    agent = make_agent(model, "[agents.fleet.budget]\ntokens_per_day = 10000")
    model.respond = lambda body: say("Fine.", usage=(1_400, 500))

    statuses = [run(agent).status for _ in range(7)]

    assert statuses == ["done"] * 5 + ["failed"] * 2
    assert (len(model.requests), spent_today(agent).tokens) == (5, 9_500)
    assert [text[:28] for text in alerts(api)] == [
        "fleet has used 95% of today'",
        "fleet has reached its budget",
    ]


def test_a_spent_budget_skips_scheduled_runs_until_the_next_day(model):
    budget = 'every = "1m"\n[agents.fleet.budget]\ncost_per_day = 1'
    agent = make_agent(model, budget, model_extra="prices = { input = 1000, output = 0 }")
    model.respond = lambda body: say("Fine.", usage=(1_000, 1))
    for _ in range(20):
        skip_ahead(60)
        work()
    assert (len(model.requests), Run.objects.filter(status="skipped").count()) == (1, 19)

    Spend.objects.update(day=F("day") - timedelta(days=1))
    assert run(agent).status == "done"


def test_runs_refused_by_the_budget_do_not_pause_the_agent(model):
    agent = make_agent(model, "max_failed_runs = 2\n[agents.fleet.budget]\ntokens_per_day = 1")
    assert [run(agent).status for _ in range(4)] == ["failed"] * 4
    assert not Agent.objects.get().paused


def test_summaries_are_charged_and_refused_like_steps(model):
    settings = (
        "[agents.fleet.context]\nmax_tokens = 6000\n[agents.fleet.budget]\ntokens_per_day = 5000"
    )
    agent = make_agent(model, settings)
    for _ in range(2):
        append(agent.main_session, *[UserMsg(text=logs.prose(1_000, seed)) for seed in range(24)])
        work()

    [record] = events(agent.main_session, "MODEL_CALL")
    assert spent_today(agent).tokens == record.body.usage.input + record.body.usage.output
    assert len(model.requests) == 1


def test_a_cost_budget_without_a_price_is_reported(model, api):
    run(make_agent(model, "[agents.fleet.budget]\ncost_per_day = 1"))
    assert "cost_per_day cannot hold" in alerts(api)[0]


def test_failed_runs_raise_one_alert_and_at_last_pause_the_agent(model, api):
    agent = make_agent(model, "max_failed_runs = 5", model_extra="retries = 0")
    model.script(fail(500, "Down."), fail(500, "Down."), say("Up."))
    model.respond = lambda body: fail(500, "Down.")

    for _ in range(3 + 5):
        run_now(agent, actor=OPERATOR)
        work()

    failed, halted = api.get("/alerts")["alerts"]
    assert (failed["text"][:15], failed["count"]) == ("3 runs in a row", 3)
    assert "paused until you resume it" in halted["text"]
    assert Agent.objects.get().paused


def test_a_change_of_settings_reaches_the_agent_as_a_user_message(model, tools):
    make_agent(model, 'every = "5m"')
    agent = make_agent(model, 'every = "1m"' + tools.fleet)

    run(agent)

    [message] = said(model.requests[0], "user")[:1]
    assert "every went from 5m to 1m." in message
    assert "The tool stop_instance was added." in message
