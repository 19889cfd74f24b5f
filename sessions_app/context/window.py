"""The few events that a context depends on, picked from a whole log or read from the database."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sessions_app.log.event import Event
from sessions_app.log.payloads import (
    CHECKPOINT,
    AssistantMsg,
    Checkpoint,
    Instructions,
    ModelCall,
    SealsDropped,
    State,
    SummaryRequested,
    ToolCall,
    ToolResult,
)
from sessions_app.log.read import events_at, read_backwards, read_events
from sessions_app.log.registry import PAYLOAD_TYPES, Payload
from sessions_app.log.tail_cache import TailCache
from sessions_app.models import Session

PAGE = 100
_READ_WITHOUT_A_NOTE = {
    AssistantMsg,
    ToolCall,
    ToolResult,
    ModelCall,
    SealsDropped,
    SummaryRequested,
}


@dataclass(frozen=True)
class Window:
    at: int
    checkpoint: Event | None
    slotted: Sequence[Event]
    """What was in force at the checkpoint, then every event with a slot since."""
    unseen: Sequence[Event]
    recent: Iterable[Event]
    """What the checkpoint does not cover, newest first. Read once, and only as far as needed."""


def covered_by(checkpoint: Event | None) -> int:
    """The last `seq` that the checkpoint stands in for."""
    if checkpoint is None:
        return 0
    through = checkpoint.as_a(Checkpoint).through
    return checkpoint.seq - 1 if through is None else through


def in_force(events: Iterable[Event]) -> dict[str, Event]:
    """The latest event in each slot that is not empty, oldest first."""
    slots: dict[str, Event] = {}
    for event in events:
        if event.slot is not None and event.slot != CHECKPOINT:
            slots.pop(event.slot, None)
            slots[event.slot] = event
    # Only now are payloads read, since those that were replaced may be in the archive.
    return {slot: event for slot, event in slots.items() if _fills_slot(event)}


def _fills_slot(event: Event) -> bool:
    """Whether the event leaves something in force.

    A redacted order is over. Redacted instructions still set the limits, and state is then unknown.
    """
    if event.redacted:
        return isinstance(event.body, Instructions | State)
    return event.body is not None and not event.body.empties_slot()


def window_of(log: Sequence[Event]) -> Window:
    """Pick the window from a whole log, trusting no checkpoint's list of what was in force."""
    checkpoint = _first_checkpoint(reversed(log))
    since = checkpoint.seq if checkpoint else 0
    unseen = checkpoint.as_a(Checkpoint).unseen if checkpoint else ()
    return Window(
        at=log[-1].seq if log else 0,
        checkpoint=checkpoint,
        slotted=[*in_force(log[:since]).values(), *(e for e in log[since:] if e.slot)],
        unseen=[log[seq - 1] for seq in unseen],
        recent=reversed(log[covered_by(checkpoint) :]),
    )


def load_window(session: Session, at: int, tail: TailCache | None = None) -> Window:
    """Read the window from the database, at a cost that does not grow with the log."""
    checkpoint = latest_checkpoint(session, at)
    since = checkpoint.seq if checkpoint else 0
    earlier: Iterable[Event] = ()
    unseen: Sequence[Event] = ()
    if checkpoint:
        body = checkpoint.as_a(Checkpoint)
        unseen = events_at(session, body.unseen)
        if body.in_force is None:
            earlier = read_events(session, through=since, slot__isnull=False)
        else:
            earlier = events_at(session, body.in_force)
    later = read_events(session, after=since, through=at, slot__isnull=False)
    return Window(
        at=at,
        checkpoint=checkpoint,
        slotted=[*in_force(earlier).values(), *later],
        unseen=unseen,
        recent=recent_events(session, at, checkpoint, tail),
    )


def recent_events(
    session: Session, at: int, checkpoint: Event | None, tail: TailCache | None
) -> Iterator[Event]:
    read = tail.read_backwards if tail else read_backwards
    return read(session, at, covered_by(checkpoint), PAGE, event_type__notin=_silent_types())


def _silent_types() -> list[str]:
    """The event types that never affect a history, which the database can pass over fastest."""
    return [
        name
        for name, kind in PAYLOAD_TYPES.items()
        if kind.note is Payload.note and kind not in _READ_WITHOUT_A_NOTE
    ]


def latest_checkpoint(session: Session, at: int) -> Event | None:
    return _first_checkpoint(read_backwards(session, at, page_size=1, slot=CHECKPOINT))


def _first_checkpoint(events: Iterable[Event]) -> Event | None:
    slotted = (event for event in events if event.slot == CHECKPOINT)
    return next((event for event in slotted if isinstance(event.body, Checkpoint)), None)
