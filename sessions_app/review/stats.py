"""What a session's events come to, and how much it needs a reader. Pure."""

import re
from collections.abc import Container, Iterable
from math import log2

from pydantic import BaseModel, Field

from sessions_app.actions.labels import Reviewed, Tagged
from sessions_app.actions.ratings import Rating, RunRated
from sessions_app.log.event import Event
from sessions_app.log.forwarded import GATEWAY_REQUEST
from sessions_app.log.payloads import ModelCall, RunEnded, ToolCall, UserMsg
from sessions_app.log.registry import CONVERSATION
from sessions_app.review.signals import FINDINGS, SIGNALS, Detector

MAX_PLACES = 20
MAX_METADATA_KEYS, MAX_KEY_CHARS, MAX_VALUE_CHARS = 16, 64, 200
UNUSUAL = 3
"""Times the median of the agent's other conversations."""

_CHANGES_SOMETHING = re.compile(
    r"(?:^|[_.-])(?:add|apply|book|buy|cancel|charge|create|delete|deploy|drop|edit|issue|launch"
    r"|merge|modify|pay|post|push|refund|remove|restart|send|set|stop|submit|update|write)",
    re.IGNORECASE,
)

Raised = list[tuple[str, Event]]
"""Signals, each with the event that gave it."""


class Stats(BaseModel):
    detector: Detector = Field(default_factory=Detector)
    counts: dict[str, int] = {}
    places: dict[str, list[int]] = {}
    """For each signal, the latest events that show it."""

    user_messages: int = 0
    runs: int = 0
    length: int = 0
    """Messages, calls and results."""
    changes: int = 0
    """Calls whose names say that they change something."""
    size: int = 0
    billed_tokens: int = 0
    cost: float = 0
    began_at: int = 0
    active_at: int = 0
    active_seq: int = 0
    is_imported: bool = False
    """Its last word is history, so no result will come for a call that is still open."""

    rating: Rating | None = None
    user_rating: Rating | None = None
    tags: tuple[str, ...] = ()
    metadata: dict[str, str] = {}
    reviewed_through: int = 0

    def read(self, events: Iterable[Event], asides: Container[str | None] = ()) -> Raised:
        """Take in the next events. A fork's copies are left to the session that they came from."""
        raised = []
        for event in (each for each in events if each.origin != "forked" and each.body):
            is_aside = event.run_id in asides
            for name, seq in self.detector.read(event, is_aside=is_aside):
                self._raise(name, seq)
                raised.append((name, event))
            self._measure(event, is_aside)
            self._label(event)
        return raised

    def compare(self, usual_length: float, usual_cost: float) -> None:
        for name, own, usual in (
            ("long", self.length, usual_length),
            ("high_cost", self.cost, usual_cost),
        ):
            if usual and own > UNUSUAL * usual and name not in self.counts:
                self._raise(name, self.active_seq)

    @property
    def turns(self) -> int:
        return max(self.user_messages, self.runs)

    @property
    def tokens(self) -> int:
        """What its model calls took or, where none was logged, its own estimated size."""
        return self.billed_tokens or self.size

    @property
    def duration(self) -> float:
        return (self.active_at - self.began_at) / 1e9

    @property
    def is_reviewed(self) -> bool:
        return bool(self.reviewed_through >= max(self.active_seq, 1) and not self.unreviewed)

    @property
    def signals(self) -> dict[str, int]:
        counts = self.counts | {"unanswered_calls": self._count_unanswered()}
        return {name: counts[name] for name in SIGNALS if counts.get(name)}

    def places_of(self, name: str) -> list[int]:
        return [*self.places.get(name, ()), *self._left_open() * (name == "unanswered_calls")]

    @property
    def unreviewed(self) -> dict[str, int]:
        """The signals that have come since someone last read it."""
        if not (through := self.reviewed_through):
            return self.signals
        counts = {name: sum(seq > through for seq in self.places_of(name)) for name in self.signals}
        return {name: count for name, count in counts.items() if count}

    @property
    def attention(self) -> float:
        """Score it: 1 or more with a signal that has weight, and 0 once it has been read.

        Repeats of one signal add less and less. The fraction breaks ties in favour of the session
        that went on longer and changed more.
        """
        if self.is_reviewed:
            return 0
        signals = sum(SIGNALS[name].weight * log2(1 + n) for name, n in self.unreviewed.items())
        at_stake = log2(1 + self.length) / 2 + log2(1 + self.changes)
        return round(signals + at_stake / (at_stake + 4), 4)

    def _left_open(self) -> list[int]:
        return [seq for seq, _ in self.detector.open_calls.values()] if self.is_imported else []

    def _count_unanswered(self) -> int:
        return self.counts.get("unanswered_calls", 0) + len(self._left_open())

    def _raise(self, name: str, seq: int) -> None:
        self.counts[name] = self.counts.get(name, 0) + 1
        self.places[name] = sorted([*self.places.get(name, ()), seq])[-MAX_PLACES:]

    def _measure(self, event: Event, is_aside: bool) -> None:
        match body := event.body:
            case ModelCall() if body.is_billed:
                usage = body.usage
                self.billed_tokens += usage.input + usage.output if usage else body.estimate
                self.cost += body.cost or 0
            case RunEnded():
                self.runs += 1
            case UserMsg():
                self.user_messages += not is_aside
            case ToolCall():
                self.changes += bool(_CHANGES_SOMETHING.search(body.name))
        if event.event_type in CONVERSATION:
            when = event.occurred_at or event.timestamp
            self.began_at = min(self.began_at or when, when)
            self.active_at, self.active_seq = max(self.active_at, when), event.seq
            self.length, self.size = self.length + 1, self.size + event.tokens
            self.is_imported = event.origin == "imported"

    def _label(self, event: Event) -> None:
        match event.body, event.event_type, event.payload:
            case RunRated(by_user=False) as rated, _, _:
                self.rating = rated.rating
            case RunRated() as rated, _, _:
                self.user_rating = rated.rating
                self.counts["rated_down"], self.places["rated_down"] = 0, []
                if rated.rating == "down":
                    self._raise("rated_down", event.seq)
            case Tagged() as tagged, _, _:
                self.tags = tagged.tags
            case Reviewed() as reviewed, _, _:
                self.reviewed_through = reviewed.through
            case _, "FINDING", _:
                self._raise(FINDINGS, event.seq)
            case _, "FINDING_DECIDED", {"status": "dismissed", "finding_seq": seq}:
                self.counts[FINDINGS] = max(0, self.counts.get(FINDINGS, 0) - 1)
                self.places[FINDINGS] = [at for at in self.places_of(FINDINGS) if at != seq]
            case _, "FINDING_DECIDED", {"was": "dismissed", "finding_seq": seq}:
                self._raise(FINDINGS, seq)
            case _, kind, {"parameters": {"put": {"metadata": dict(given)}}}:
                if kind == GATEWAY_REQUEST and not event.payload.get("aside"):
                    self._take_metadata(given)

    def _take_metadata(self, given: dict[str, object]) -> None:
        for key, value in given.items():
            text = (str(value).lower() if isinstance(value, bool) else str(value))[:MAX_VALUE_CHARS]
            is_plain = isinstance(value, str | int | float) and (key + text).isprintable()
            has_room = key in self.metadata or len(self.metadata) < MAX_METADATA_KEYS
            # Anthropic's `user_id` is the end user, which has a column of its own.
            if is_plain and has_room and key != "user_id" and len(key) <= MAX_KEY_CHARS:
                self.metadata[key] = text
