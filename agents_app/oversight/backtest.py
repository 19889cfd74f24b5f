"""Tries a rule on the calls that an agent has already made."""

from dataclasses import dataclass

from agents_app.definition.rules import Rule
from agents_app.models import Agent
from agents_app.oversight.facts import gather_facts
from agents_app.oversight.past_calls import identity, tool_of
from agents_app.oversight.rules import Judgement, judge
from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.read import get_event
from sessions_app.log.rows import all_rows
from sessions_app.models import Session
from sessions_app.values import JsonObject

MAX_CALLS = 500
MAX_SCANNED = 20_000


@dataclass(frozen=True)
class Stopped:
    session: Session
    start: Event
    judgement: Judgement

    @property
    def arguments(self) -> JsonObject:
        return _arguments_of(self.start)


@dataclass(frozen=True)
class Backtest:
    checked: int
    stopped: list[Stopped]
    """Oldest first: the calls that the rule would have denied, or asked about."""


def backtest(agent: Agent, rule: Rule) -> Backtest:
    """Judge the newest calls that the rule covers, each by the facts at its own time."""
    denied: set[str] = set()
    stopped = []
    calls = _covered_calls(agent, rule)
    for session, event in calls:
        arguments = _arguments_of(event)
        # A call that this rule had denied would not have used up its limits.
        facts = gather_facts(
            agent, session, [rule], event, arguments, never_made=denied, as_it_was=True
        )
        judgement = judge([rule], facts)
        if judgement.then != "allow":
            stopped.append(Stopped(session, event, judgement))
        if judgement.then == "deny":
            denied.add(identity(event))
    return Backtest(len(calls), stopped)


def _arguments_of(call: Event) -> JsonObject:
    return dict(blobs.whole(call).payload.get("arguments", {}))


def _covered_calls(agent: Agent, rule: Rule) -> list[tuple[Session, Event]]:
    if agent.definition.can.be_run:
        rows = all_rows().filter(event_type="TOOL_STARTED", actor=agent.actor, origin="live")
    else:
        rows = all_rows().filter(event_type="TOOL_CALL", session__agent=agent.name)
        rows = rows.exclude(origin="forked")
    newest = rows.order_by("-timestamp")[:MAX_SCANNED].payloads()
    places = [(pk, seq) for pk, seq, payload in newest if rule.covers(tool_of(payload))]
    places = places[:MAX_CALLS][::-1]
    sessions = Session.objects.in_bulk({pk for pk, _ in places})
    return [(sessions[pk], get_event(sessions[pk], seq)) for pk, seq in places]
