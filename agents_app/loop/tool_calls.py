"""Takes each tool call to its result: refused, held for a person, or run at most once."""

import time

from agents_app.definition.arguments import mistake_in
from agents_app.loop.claimed_run import ClaimedRun, RunReleased
from agents_app.loop.start import observe
from agents_app.loop.unmasked_arguments import masked_keys, restore_unmasked
from agents_app.models import Run
from agents_app.oversight.facts import latest_observation
from agents_app.oversight.gate import denial_of, evaluate_ahead, gate, refusal_of, start_of
from agents_app.oversight.inbox import (
    is_unsettled,
    report_unknown_outcome,
    request_approval,
)
from agents_app.oversight.rules import Judgement
from agents_app.runs.progress import CallState, Progress, read_progress
from agents_app.tools.tool import Invocation, Outcome, Tool, invoke
from sessions_app.log.event import Draft
from sessions_app.log.payloads import ToolResult
from sessions_app.warnings import warn
from sessions_app.work.bulkheads import take_share


def settle_next_call(claimed: ClaimedRun, progress: Progress) -> None:
    """Take one call a stage further. If all of them wait for a person, park the run."""
    restore_unmasked(claimed.run, progress)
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
    """Refuse the call, ask about it, or run it. Return False if it must wait for another."""
    if state.may_have_acted:
        with claimed.writing():
            report_unknown_outcome(claimed.run, state, "The console stopped while the tool ran.")
        return True
    # A schema or a rule may take seconds, and the model's share is not for that.
    take_share(f"the rules of {claimed.agent.name}")
    if reason := _why_not(claimed, progress, state):
        claimed.log(refusal_of(state, reason), cause=state.event)
        return True
    tool = claimed.tools[state.name]
    if (tool.effect != "read" or state.decision) and _observation_is_stale(claimed, state):
        claimed.log(observe(claimed))
        return True

    evaluate_ahead(claimed.agent, claimed.session, state.event, state.arguments)
    with claimed.writing():
        judgement = _gate(claimed, state, tool)
        if judgement.then == "deny":
            claimed.log(denial_of(state, judgement), cause=state.event)
            return True
        if judgement.then == "ask":
            said = progress.steps[-1].said
            request_approval(claimed.agent, claimed.session, state, judgement, said)
            return True
        if behind_a_held_call and tool.effect != "read" and not state.decision:
            return False  # The model may have meant it to follow the held one.
        tool.take_share()
        if tool.transactional:
            state.unmasked = None  # It writes to the console's own tables.
        invocation = Invocation(claimed.agent, claimed.session, state.arguments, state.event)
        if not tool.transactional or judgement.counts_calls:
            started = start_of(state, judgement, tool.effect)
            claimed.log(Draft(started, cause=state.event, keep_keys=tool.keep_keys))
            state.starts.append(started)
        if tool.transactional:
            _log_result(claimed, state, tool, invoke(tool, invocation))
            return True
    if tool.effect != "read":
        # If the commit was acknowledged late, another worker may have settled the call by now.
        claimed.lease.check()
    _log_result(claimed, state, tool, invoke(tool, invocation))
    claimed.lease.note_progress()
    return True


def _why_not(claimed: ClaimedRun, progress: Progress, state: CallState) -> str | None:
    """Return the reason why the call cannot run, whatever the rules say."""
    tool, arguments = claimed.tools.get(state.name), state.arguments
    as_logged = state.decision.arguments if state.decision else state.call.arguments
    if state.denial:
        return state.denial
    if tool is None:
        return f"There is no tool {state.name[:100]!r}. You have: {', '.join(claimed.tools)}."
    if state.call.problem:
        return state.call.problem
    if not tool.transactional and (keys := masked_keys(arguments)):
        text = (
            f"A call to {state.name} was not run, because its `{keys[0][:64]}` holds a masked "
            "value. If that is no secret, add the key under which the agent read it to the "
            "`keep_keys` of the tool that gave it."
        )
        warn(claimed.session, "masked-argument", text, run_id=claimed.run.id)
        return "An argument holds a masked secret. You do not have its value, so it cannot be sent."
    if tool.effect != "read" and is_unsettled(claimed.agent, state.name, as_logged):
        return (
            "The outcome of the same call earlier is unknown. Your operator must settle it first."
        )
    if mistake := mistake_in(tool.spec, arguments):
        return mistake
    earlier = (each for each in progress.steps[-1].calls if each.event.seq < state.event.seq)
    if tool.effect != "read" and not state.requests and any(each.denial for each in earlier):
        return "An earlier call of this reply was denied. Make it again if need be."
    return None


def _gate(claimed: ClaimedRun, state: CallState, tool: Tool) -> Judgement:
    acts_from_a_fork = claimed.session.forked_from_id and tool.effect != "read"
    return gate(
        claimed.agent,
        claimed.session,
        state,
        ask_by_default=tool.why_ask if tool.effect == "destructive" else "",
        must_ask="This session is a fork, but the tool is real." if acts_from_a_fork else "",
    )


def _observation_is_stale(claimed: ClaimedRun, state: CallState) -> bool:
    """Tell whether to observe again: after a wait for a person or a crash, not a slow step."""
    if not claimed.definition.observe:
        return False
    event = latest_observation(claimed.agent, claimed.session, claimed.session.last_seq)
    if event is None:
        return True
    has_waited = not claimed.has_observed or state.decided_at > event.seq
    return has_waited and time.time_ns() - event.timestamp > claimed.definition.stale_after * 1e9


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
        images=outcome.images,
    )
    shown = claimed.definition.context.tool_result_chars
    claimed.log(Draft(result, cause=state.event, keep_keys=tool.keep_keys, inline_chars=shown))
