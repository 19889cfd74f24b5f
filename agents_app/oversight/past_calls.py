"""Finds the calls that a rule's period and cooldown concern, and reads no others."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from agents_app.definition.rules import Rule
from agents_app.oversight.rules import MAX_COOLING_CALLS, History, PastCall, resource_or_none
from sessions_app.log import tool_starts
from sessions_app.log.event import Event
from sessions_app.log.read import read_backwards, to_events
from sessions_app.log.registry import REDACTED
from sessions_app.log.rows import all_rows
from sessions_app.log.tool_starts import Period
from sessions_app.models import Session
from sessions_app.values import JsonObject


def identity(call: Event) -> str:
    """Return the id of a call's TOOL_CALL event. Providers repeat their own ids."""
    return (call.event_type == "TOOL_STARTED" and call.caused_by) or call.event_id


def time_of(event: Event) -> int:
    """Return the time by which rules go: the console's clock, or an imported event's own."""
    return (event.origin == "imported" and event.occurred_at) or event.timestamp


def tool_of(payload: JsonObject) -> str:
    """Return the tool's name from a TOOL_CALL or a TOOL_STARTED."""
    return str(payload.get("tool", payload.get("name")))


@dataclass(frozen=True)
class StartedCalls:
    """The calls that had been started by `now`, as the agent with this `actor` sees them."""

    actor: str
    now: int
    ignored: Collection[str]

    def history(self, rule: Rule, arguments: JsonObject) -> History:
        count = self._count(rule, self._last(rule.per)) if rule.per else 0
        if not rule.cooldown:
            return History(count)
        period = self._last(rule.cooldown)
        if (resource := resource_or_none(rule, arguments)) is None:
            return History(count, self._as_past(self._own_newest(rule, period)))
        events = self._near(rule, resource, period)
        return History(count, self._as_past(events), len(events) <= MAX_COOLING_CALLS)

    def _count(self, rule: Rule, period: Period) -> int:
        """Count the agent's own calls, but no further than the rule's limit."""
        count, most = 0, rule.max_calls or 0
        for key in _covered_keys(rule, self.actor):
            count += tool_starts.count_starts(self.actor, key, period, self.ignored, most - count)
        return count

    def _own_newest(self, rule: Rule, period: Period) -> list[Event]:
        return [
            event
            for key in _covered_keys(rule, self.actor)
            for event in tool_starts.newest_starts(self.actor, key, period, self.ignored, 1)
        ]

    def _near(self, rule: Rule, resource: str, period: Period) -> list[Event]:
        """Return anyone's calls that may have been on the resource, and one more than the limit."""
        most = MAX_COOLING_CALLS + 1
        events = tool_starts.newest_mentioning((resource, REDACTED), period, self.ignored, most)
        for key in _covered_keys(rule, None):
            events += tool_starts.newest_starts(None, key, period, self.ignored, most - len(events))
        return events

    def _last(self, seconds: float) -> Period:
        return Period(max(0, self.now - int(seconds * 1e9)), self.now)

    def _as_past(self, events: list[Event]) -> list[PastCall]:
        return [
            PastCall(
                tool_of(event.payload),
                event.payload.get("arguments", {}),
                (self.now - time_of(event)) / 1e9,
                this_agent=event.actor == self.actor,
                resources=tuple(event.payload.get("resources", ())),
            )
            for event in events
        ]


class ProposedCalls(StartedCalls):
    """The same from TOOL_CALL events, which have no index by tool. Only backtests read these."""

    def _count(self, rule: Rule, period: Period) -> int:
        return len(self._own_newest(rule, period))

    def _own_newest(self, rule: Rule, period: Period) -> list[Event]:
        return self._covered(rule, period, actor=self.actor)

    def _near(self, rule: Rule, resource: str, period: Period) -> list[Event]:
        return self._covered(rule, period)[: MAX_COOLING_CALLS + 1]

    def _covered(self, rule: Rule, period: Period, **where: str) -> list[Event]:
        rows = all_rows().filter(event_type="TOOL_CALL", origin="live", **where)
        rows = rows.filter(timestamp__gt=period.after, timestamp__lte=period.through)
        events = {identity(event): event for event in to_events(rows.order_by("-timestamp"))}
        return list(self._counting(rule, events.values()))

    def _counting(self, rule: Rule, calls: Iterable[Event]) -> Iterator[Event]:
        covered = (call for call in calls if rule.covers(tool_of(call.payload)))
        return (call for call in covered if identity(call) not in self.ignored)


@dataclass(frozen=True)
class ImportedCalls(ProposedCalls):
    """The same in imported history, whose own times have no index. So only one session counts."""

    session: Session
    through: int

    def _covered(self, rule: Rule, period: Period, **where: str) -> list[Event]:
        calls = read_backwards(self.session, self.through, event_type="TOOL_CALL")
        recent = takewhile(lambda call: time_of(call) > period.after, calls)
        most = max(rule.max_calls or 0, MAX_COOLING_CALLS + 1)
        return list(islice(self._counting(rule, recent), most))


def _covered_keys(rule: Rule, actor: str | None) -> list[str]:
    """A name that is too long to tell is taken as covered."""
    names = tool_starts.tool_keys(actor)
    return [key for key, name in names.items() if name is None or rule.covers(name)]
