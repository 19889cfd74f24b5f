"""Says what would have become of a rehearsed reply's calls: the rules' word, and any result."""

from dataclasses import replace

from agents_app.events import ToolStarted
from agents_app.oversight.facts import gather_facts
from agents_app.oversight.inbox import keep_keys_of
from agents_app.oversight.rules import Judgement, PastCall, judge
from agents_app.rehearsal.events import RehearsedCall
from agents_app.rehearsal.trials import Trial
from sessions_app.log.event import Draft
from sessions_app.log.packing import pack
from sessions_app.log.payloads import ToolCall
from sessions_app.masking.mask import mask_value
from sessions_app.messages import ProposedCall, Reply
from sessions_app.values import storable


def rehearsed_calls(trial: Trial, reply: Reply) -> tuple[RehearsedCall, ...]:
    calls: list[RehearsedCall] = []
    for proposed in reply.calls:
        earlier = [*trial.calls, *calls]
        judgement = _judgement(trial, proposed, earlier)
        calls.append(
            RehearsedCall(
                tool=proposed.name[:500],
                args=proposed.arguments,
                then=judgement.then,
                reasons=judgement.reasons,
                result_seq=_result_seq(trial, proposed, earlier),
            )
        )
    return tuple(calls)


def _result_seq(trial: Trial, proposed: ProposedCall, earlier: list[RehearsedCall]) -> int | None:
    """Find the same call in the original run. Each result is given once, in their order."""
    keep_keys = keep_keys_of(trial.comparison.rehearsal.agent, proposed.name)
    wanted = proposed.name, mask_value(storable(proposed.arguments), keep_keys)
    used = {call.result_seq for call in earlier}
    same = (each for each in trial.step.recorded if (each.call.name, each.call.arguments) == wanted)
    return next((each.result.seq for each in same if each.result.seq not in used), None)


def _judgement(trial: Trial, proposed: ProposedCall, earlier: list[RehearsedCall]) -> Judgement:
    """Judge the call by the facts at the time of the step, as a backtest does."""
    agent, step, name = trial.comparison.rehearsal.agent, trial.step, proposed.name[:500]
    rules = [rule for rule in trial.variant.rules if rule.covers(name)]
    # Its type decides which past calls count. Only the console's own runs log every start.
    is_own = agent.definition.can.be_run
    body = (
        ToolStarted(call_id="", tool=name, effect="") if is_own else ToolCall(call_id="", name=name)
    )
    event = pack(Draft(body, run_id=step.event.run_id), agent.actor)
    event.seq, event.timestamp = step.seq, step.event.timestamp
    facts = gather_facts(agent, step.session, rules, event, proposed.arguments, as_it_was=True)
    others = [PastCall(c.tool, c.args, 0, True, succeeded=bool(c.result_seq)) for c in earlier]
    return judge(rules, replace(facts, in_session=[*facts.in_session, *others], everywhere=others))
