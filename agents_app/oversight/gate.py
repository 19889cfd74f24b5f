"""The gate that each tool call passes before it may run, in the loop and at the gateway alike."""

from collections.abc import Sequence
from dataclasses import replace

from agents_app.events import ToolStarted
from agents_app.models import Agent
from agents_app.oversight.facts import gather_facts
from agents_app.oversight.rules import Judgement, PastCall, judge
from agents_app.runs.progress import CallState
from sessions_app.log.event import Event
from sessions_app.log.payloads import ToolResult
from sessions_app.models import Session
from sessions_app.values import JsonObject


def gate(
    agent: Agent,
    session: Session,
    call: CallState,
    *,
    ask_by_default: str = "",
    must_ask: str = "",
    beside: Sequence[ToolStarted] = (),
) -> Judgement:
    """Say whether to allow the call, ask a person, or deny it, given any approval so far.

    `ask_by_default` is a reason to ask if no rule matches, and `must_ask` one that no rule lifts.
    `beside` are calls that will start together with this one, and so count against its limits.
    Call this in the transaction that logs the call's start, since that is what limits count.
    """
    rules = [rule for rule in agent.definition.rules if rule.covers(call.name)]
    facts = gather_facts(agent, session, rules, call.event, call.arguments)
    others = [PastCall(s.tool, s.arguments, 0, True, resources=s.resources) for s in beside]
    facts = replace(facts, in_session=[*facts.in_session, *others], everywhere=others)
    judgement = judge(rules, facts, ask_by_default)
    if must_ask:
        judgement = judgement.at_least_asking(must_ask)
    if judgement.then == "ask" and judgement.is_covered_by(call.requests):
        return replace(judgement, then="allow")
    return judgement


def evaluate_ahead(agent: Agent, session: Session, call: Event, arguments: JsonObject) -> None:
    """Evaluate the rules' expressions before a lock is taken, so that `gate` finds them ready."""
    rules = [rule for rule in agent.definition.rules if rule.covers(call.payload["name"])]
    if rules := [rule for rule in rules if rule.when or rule.resource]:
        judge(rules, gather_facts(agent, session, rules, call, arguments))


def start_of(call: CallState, judgement: Judgement, effect: str) -> ToolStarted:
    """Return the event to log before an allowed call is run, or is sent to its client."""
    return ToolStarted(
        call_id=call.call_id,
        tool=call.name,
        effect=effect,
        arguments=call.arguments,
        resources=judgement.resources,
    )


def denial_of(call: CallState, judgement: Judgement) -> ToolResult:
    reason = f"A rule forbids this call. {' '.join(judgement.reasons)}"
    return refusal_of(call, reason, judgement.rules)


def refusal_of(call: CallState, reason: str, rules: tuple[JsonObject, ...] = ()) -> ToolResult:
    """Return the result that the model reads for a call that was not run."""
    return ToolResult(
        call_id=call.call_id,
        text=f"Not run. {reason}",
        is_error=True,
        outcome="refused",
        rules=rules,
    )
