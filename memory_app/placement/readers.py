"""The runs that had a memory in their context, worked out from its sightings and the log."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from memory_app.events import PINNED
from memory_app.models import Memory, Sighting
from sessions_app import hooks
from sessions_app.context.window import covered_by
from sessions_app.log.event import Event
from sessions_app.log.payloads import CHECKPOINT, ModelCall
from sessions_app.log.read import read_backwards, read_events
from sessions_app.models import Session

_STEPS: dict[str, Any] = {"event_type": "MODEL_CALL", "run_id__isnull": False, "origin": "live"}


@dataclass(frozen=True)
class Reader:
    session: Session
    run_id: str
    time: datetime
    step_seq: int
    """The run's last model call that held the memory."""


def runs_that_saw(memory: Memory) -> Iterator[Reader]:
    """Yield the runs that had the memory in their context, newest first."""
    listed = set()
    for sighting in memory.sightings.select_related("session").order_by("-pk").iterator():
        for step in _steps_that_saw(sighting):
            if step.run_id and step.run_id not in listed:
                listed.add(step.run_id)
                yield Reader(sighting.session, step.run_id, step.time, step.seq)


def _steps_that_saw(sighting: Sighting) -> Iterator[Event]:
    session, end = sighting.session, _left_at(sighting)
    end = min(end, sighting.erased_at or end)
    # A request that was built before the end may have been logged after it.
    straggler = next(read_events(session, after=end, **_STEPS), None)
    last = straggler.seq if straggler else end
    for event in read_backwards(session, last, after=sighting.seq, **_STEPS):
        is_within = isinstance(event.body, ModelCall) and sighting.seq <= event.body.built_at < end
        if is_within and not any(
            hooks.request_lacked(session=session, call=event, seq=sighting.seq)
        ):
            yield event


def _left_at(sighting: Sighting) -> int:
    """The checkpoint that took it out of the context, or a `seq` past the end of the log."""
    session, never = sighting.session, sighting.session.last_seq + 1
    if sighting.pinned:
        replaced = next(read_events(session, sighting.seq, slot=PINNED), None)
        later = read_events(session, replaced.seq, slot=CHECKPOINT) if replaced else iter(())
        return next((event.seq for event in later), never)
    later = read_events(session, sighting.seq, slot=CHECKPOINT)
    return next((event.seq for event in later if covered_by(event) >= sighting.seq), never)
