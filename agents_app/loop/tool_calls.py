"""Takes each tool call to its result: refused, held for a person, or run at most once."""

import time

from agents_app.definition.arguments import mistake_in
from agents_app.events import ToolStarted
from agents_app.loop.claimed_run import ClaimedRun, RunReleased
from agents_app.loop.start import observe
from agents_app.models import Run
from agents_app.oversight.facts import gather_facts, latest_observation
from agents_app.oversight.inbox import ask_permission, is_unsettled, report_unknown_outcome
from agents_app.oversight.rules import Judgement, judge
from agents_app.runs.progress import CallState, Progress, read_progress
from agents_app.tools.tool import Invocation, Outcome, Tool, invoke
from sessions_app.log.event import Draft
from sessions_app.log.payloads import ToolResult
from sessions_app.masking.mask import contains_mask
from sessions_app.values import JsonObject, dumps

MAX_STARTS = 3
"""A read tool is run again after a crash, but not for ever: it may be what causes the crash."""


def settle_next_call(claimed: ClaimedRun, progress: Progress) -> None:
    """Take one call a stage further. If all of them wait for a person, park the run."""
    behind_a_held_call = False
    for state in progress.open_calls:
        if state.awaits_a_person:
            behind_a_held_call = True
        elif _advance(claimed, progress, state, behind_a_held_call):
            return

    with claimed.writing():
        claimed.catch_up()
        if read_progress(claimed.run).last_seq != progress.last_seq:
            return  # A decision has just come in.
        claimed.lease.release(status=Run.Status.WAITING)
    raise RunReleased


def _advance(
    claimed: ClaimedRun, progress: Progress, state: CallState, behind_a_held_call: bool
) -> bool:
    if state.may_have_acted:
        with claimed.writing():
            report_unknown_outcome(claimed.run, state, "The console stopped while the tool ran.")
        return True

    arguments = state.decision.arguments if state.decision else state.call.arguments
    if reason := _why_not(claimed, state, arguments):
        _refuse(claimed, state, reason)
        return True

    tool = claimed.tools[state.name]
    if tool.effect != "read" and not state.requests and _follows_a_denial(progress, state):
        _refuse(
            claimed, state, "An earlier call of this reply was denied. Make it again if need be."
        )
        return True
    if (tool.effect != "read" or state.decision) and _observation_is_stale(claimed, state):
        claimed.log(observe(claimed))
        return True

    # Rules are checked in the transaction that logs the start, which is what their limits count.
    with claimed.writing():
        judgement = _judge(claimed, state, tool, arguments)
        if judgement.then == "deny":
            reason = f"A rule forbids this call. {' '.join(judgement.reasons)}"
            _refuse(claimed, state, reason, judgement.rules)
            return True
        if judgement.then == "ask" and not judgement.is_covered_by(state.requests):
            ask_permission(claimed.run, state, arguments, judgement, progress.steps[-1].said)
            return True
        if behind_a_held_call and tool.effect != "read" and not state.decision:
            return False  # The model may have meant it to follow the held one.

        invocation = Invocation(claimed.agent, claimed.session, arguments, state.event)
        if not tool.transactional or judgement.counts_calls:
            started = ToolStarted(
                call_id=state.call_id,
                tool=state.name,
                effect=tool.effect,
                arguments=arguments,
                resources=judgement.resources,
            )
            claimed.log(Draft(started, cause=state.event, keep_keys=tool.keep_keys))
            state.starts.append(started)
        if tool.transactional:
            _log_result(claimed, state, tool, invoke(tool, invocation))
            return True

    if tool.effect != "read":
        # If the commit was acknowledged late, another worker may have settled the call by now.
        claimed.lease.check()
    _log_result(claimed, state, tool, invoke(tool, invocation))
    return True


def _why_not(claimed: ClaimedRun, state: CallState, arguments: JsonObject) -> str | None:
    tool, decision = claimed.tools.get(state.name), state.decision
    if decision and decision.decision != "approved":
        return " ".join((decision.note() or "").splitlines())
    if tool is None:
        return f"There is no tool {state.name[:100]!r}. You have: {', '.join(claimed.tools)}."
    if state.call.problem:
        return state.call.problem
    if not tool.transactional and contains_mask(dumps(arguments)):
        return "An argument holds a masked secret. You do not have its value, so it cannot be sent."
    if len(state.starts) >= MAX_STARTS:
        return f"The console stopped each of the {MAX_STARTS} times that this call was started."
    if tool.effect != "read" and is_unsettled(claimed.agent, state.name, arguments):
        return (
            "The outcome of the same call earlier is unknown. Your operator must settle it first."
        )
    return mistake_in(tool.spec, arguments)


def _follows_a_denial(progress: Progress, state: CallState) -> bool:
    earlier = (each for each in progress.steps[-1].calls if each.event.seq < state.event.seq)
    return any(each.decision and each.decision.decision != "approved" for each in earlier)


def _judge(claimed: ClaimedRun, state: CallState, tool: Tool, arguments: JsonObject) -> Judgement:
    rules = [rule for rule in claimed.definition.rules if rule.covers(state.name)]
    facts = gather_facts(claimed.agent, claimed.session, rules, state.event, arguments)
    judgement = judge(
        rules, facts, ask_by_default=tool.why_ask if tool.effect == "destructive" else ""
    )
    if claimed.session.forked_from_id and tool.effect != "read":
        return judgement.at_least_asking("This session is a fork, but the tool is real.")
    return judgement


def _observation_is_stale(claimed: ClaimedRun, state: CallState) -> bool:
    """A slow step is no reason to look again, but a wait for a person or an interruption is."""
    if not claimed.definition.observe:
        return False
    event = latest_observation(claimed.agent, claimed.session, claimed.session.last_seq)
    if event is None:
        return True
    has_waited = not claimed.has_observed or state.decided_at > event.seq
    return has_waited and time.time_ns() - event.timestamp > claimed.definition.stale_after * 1e9


def _refuse(
    claimed: ClaimedRun, state: CallState, reason: str, rules: tuple[JsonObject, ...] = ()
) -> None:
    result = ToolResult(
        call_id=state.call_id,
        text=f"Not run. {reason}",
        is_error=True,
        outcome="refused",
        rules=rules,
    )
    claimed.log(result, cause=state.event)


def _log_result(claimed: ClaimedRun, state: CallState, tool: Tool, outcome: Outcome) -> None:
    if outcome.interrupted and tool.effect != "read":
        with claimed.writing():
            report_unknown_outcome(claimed.run, state, outcome.text)
        return
    result = ToolResult(
        call_id=state.call_id,
        text=outcome.text,
        is_error=outcome.is_error,
        selected=outcome.selected,
        paged=outcome.paged,
        latency_ms=outcome.latency_ms,
    )
    shown = claimed.definition.context.tool_result_chars
    claimed.log(Draft(result, cause=state.event, keep_keys=tool.keep_keys, inline_chars=shown))
