"""Replies that are no answer, and refusals that a changed request can cure, in each protocol."""

import pytest
from django.core.management import call_command

from agents_app.models import Alert, Run
from agents_app.oversight.budgets import spent_today
from memory_app.models import Cursor
from sessions_app.actions.sessions import open_session
from sessions_app.context.checkpoints import request_summary
from tests.agents_app.loop.test_summaries import BULLETS, SMALL, fill, steps, summaries
from tests.support.agents import (
    OPERATOR,
    events,
    is_summary_request,
    make_agent,
    run,
    skip_ahead,
    work,
)
from tests.support.model_server import call, calls, default_counter, fail, say, stream
from tests.support.pages import signed_in

pytestmark = pytest.mark.usefixtures("db")


def statuses():
    return list(Run.objects.order_by("created_at").values_list("status", flat=True))


def test_a_refused_reply_runs_nothing_and_is_shown_but_never_sent_back(model, tools, protocol):
    fleet = make_agent(model, tools.fleet, protocol=protocol)
    stops = [call("stop_instance", id=name) for name in ("i-1", "i-2")]
    model.script(calls(*stops, text="Half a thought", finish="refusal", usage=(900, 100)))

    assert run(fleet, "Stop them.").status == "failed"
    assert spent_today(fleet).tokens == 1000
    assert run(fleet).status == "done"

    assert tools.received == []
    assert "Stop them." in str(model.requests[1])
    assert [word for word in ("Half a thought", "i-1") if word in str(model.requests[1])] == []
    client = signed_in("admin")
    assert "Half a thought" in client.get(fleet.main_session.get_absolute_url()).text
    call_command("verify")


@pytest.mark.parametrize(
    "bad",
    [
        say("I cannot help.", finish="refusal"),
        say("", reasoning="Let me see", finish="length"),
        say("<thought>Let me see", finish="length"),
        say(""),
    ],
    ids=["refused", "cut off", "cut off in tags", "blank"],
)
def test_a_scheduled_run_with_no_answer_fails_alerts_and_is_no_baseline(
    model, tools, protocol, bad
):
    make_agent(model, 'every = "5m"\nobserve = "get_status"' + tools.fleet, protocol=protocol)
    model.script(bad)

    for _ in range(3):
        skip_ahead(300)
        work()

    assert statuses() == ["failed", "done", "skipped"]
    assert Alert.objects.count() == 1


def test_a_scheduled_run_may_fall_silent_once_its_tools_have_run(model, tools):
    make_agent(model, 'every = "5m"' + tools.fleet)
    model.script(call("get_status"), say(""))
    skip_ahead(300)
    work()
    assert statuses() == ["done"]


@pytest.mark.parametrize(
    "bad", [say('{"memories": []}', finish="refusal"), say("Sorry, I can't help with that.")]
)
def test_a_refusal_is_not_taken_for_nothing_to_remember(model, protocol, bad):
    fleet = make_agent(model, "memory_idle = 0", protocol=protocol)
    model.script(say("Noted."), bad)

    run(fleet, "Invoices go to the finance desk.")

    assert list(Cursor.objects.values_list("seq", "bad_answers")) == [(0, 1)]


@pytest.mark.parametrize(
    "bad", ["Sorry, I can't help with that.", "Done.", '{"name": "scan", "arguments": {}}']
)
def test_what_is_no_summary_is_retried_and_then_a_digest_keeps_the_good_one(model, protocol, bad):
    fleet = make_agent(model, SMALL, protocol=protocol)
    fill(fleet, 1_500)
    model.script(say(BULLETS))
    request_summary(fleet.main_session, actor=OPERATOR)
    work()
    model.respond = lambda body: say(bad if is_summary_request(body) else "Noted.")
    fill(fleet, 6_000)

    assert run(fleet).status == "done"

    assert [summary.method for summary in summaries(fleet)] == ["model", "digest"]
    assert BULLETS in summaries(fleet)[1].text
    assert sum(map(is_summary_request, model.requests)) >= 3
    assert "language of the conversation" in str(model.requests[0])
    call_command("verify")


SIGNATURE_ERRORS = {
    "anthropic": "messages.1.content.0: Invalid `signature` in `thinking` block",
    "responses": "The encrypted content for item rs_1 could not be verified.",
    "openai": "Corrupted thought signature.",
}
SEALS = ("'signature'", "'encrypted_content'", "'fc_", "'thought_signature'")


def signed_call(protocol):
    if protocol != "openai":
        return calls(("get_status", {}), reasoning="I should look.")
    function = {"name": "get_status", "arguments": "{}"}
    signature = {"google": {"thought_signature": "S"}}
    delta = {"tool_calls": [{"id": "a", "function": function, "extra_content": signature}]}
    return stream({"choices": [{"delta": delta, "finish_reason": "tool_calls"}]}, "[DONE]")


def test_refused_signatures_are_dropped_and_later_ones_are_sent(model, tools, protocol):
    fleet = make_agent(model, tools.fleet, protocol=protocol)
    refusal = fail(400, SIGNATURE_ERRORS[protocol])
    model.script(signed_call(protocol), refusal, signed_call(protocol))

    assert run(fleet).status == "done"

    sealed = [sum(map(str(request).count, SEALS)) for request in model.requests]
    assert sealed[1] == sealed[3] > 0 == sealed[2]
    assert len(events(fleet.main_session, "SEALS_DROPPED")) == 1
    call_command("verify")


def test_a_refusal_of_signatures_that_dropping_them_does_not_cure_fails_the_run(model, tools):
    fleet = make_agent(model, tools.fleet, protocol="anthropic")
    model.script(signed_call("anthropic"))
    model.respond = lambda body: fail(400, SIGNATURE_ERRORS["anthropic"])

    assert (run(fleet).status, len(model.requests)) == ("failed", 3)


@pytest.mark.parametrize("status", [400, 413])
class TestAnUnexplainedRefusal:
    def test_of_the_largest_request_so_far_is_tried_smaller(self, model, protocol, status):
        fleet = make_agent(model, protocol=protocol)
        fill(fleet, 6_000)
        model.respond = lambda body: (
            fail(status, "Nope.") if default_counter(body) > 3_900 else say(BULLETS)
        )

        assert run(fleet, "What now?").status == "done"

        assert ["What now?" in str(step) for step in steps(model)] == [True, True]
        assert [summary.method for summary in summaries(fleet)] == ["model"]
        call_command("verify")

    def test_costs_one_try_and_one_digest_however_often_it_comes(self, model, status):
        fleet = make_agent(model)
        fill(fleet, 6_000)
        model.respond = lambda body: fail(status, "Nope.")

        assert [run(fleet).status for _ in range(3)] == ["failed"] * 3

        assert (len(steps(model)), len(summaries(fleet))) == (4, 1)

    def test_is_final_if_the_model_took_more_in_another_session(self, model, status):
        fleet = make_agent(model)
        run(fleet, "word " * 4_000, open_session("other", agent="fleet"))
        fill(fleet, 2_000)
        model.script(fail(status, "Nope."))

        assert (run(fleet).status, summaries(fleet)) == ("failed", [])


@pytest.mark.parametrize(
    "text",
    [
        "<thought>Hm.</thought>Yes.",
        "<thinking>Hm.</thinking>Yes.",
        "[THINK]Hm.[/THINK]Yes.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
    ],
)
def test_reasoning_in_the_text_is_kept_as_reasoning(model, protocol, text):
    fleet = make_agent(model, protocol=protocol)
    model.script(say(text, chunk_size=3))

    run(fleet)
    run(fleet)

    reply = events(fleet.main_session, "ASSISTANT_MSG")[0].body
    assert (reply.text, [piece.text for piece in reply.thinking]) == ("Yes.", ["Hm."])
    assert "Hm." not in str(model.requests[1])


@pytest.mark.parametrize(
    "text",
    [
        "<|tool_call_begin|>functions.get_status:0",
        "to=functions.get_status",
        "```tool_code\nget_status()\n```",
        '{"type": "function", "name": "get_status", "parameters": {}}',
    ],
)
def test_a_call_in_the_text_is_not_run_and_the_model_is_asked_again(model, tools, protocol, text):
    fleet = make_agent(model, tools.fleet, protocol=protocol)
    model.script(say(text))

    assert run(fleet).status == "done"

    assert "nothing was run" in str(model.requests[1])
    assert tools.received == []
