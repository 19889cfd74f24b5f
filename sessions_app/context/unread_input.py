"""Carries input that no step has read yet across a checkpoint, so it is not summarised away."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from sessions_app import hooks
from sessions_app.context.entries import MESSAGE_OVERHEAD, entry_for
from sessions_app.context.projection import ContextTooLarge, project
from sessions_app.context.window import Window, covered_by, in_force
from sessions_app.log.event import Draft, Event
from sessions_app.log.packing import pack
from sessions_app.log.payloads import Checkpoint, ModelCall
from sessions_app.log.payloads.limits import Limits
from sessions_app.log.read import read_backwards
from sessions_app.models import Session

MOST_EVENTS = 50
LEAST_TOKENS_EACH = 40


def with_unread_input(
    session: Session, window: Window, body: Checkpoint, limits: Limits
) -> Checkpoint:
    """Return the checkpoint with the unread input that it keeps, and the tokens for each."""
    assert body.through is not None
    events = _unread(session, window, body.through)
    sizes = {
        e.seq: entry.ceiling for e in events if (entry := entry_for(e, limits, pictures=False))
    }
    room = _room_left(session, window, body, limits) if sizes else 0

    # The newest come first. Short ones stay whole, and the long ones share what is left.
    kept = list(sizes)[: max(0, room // (LEAST_TOKENS_EACH + MESSAGE_OVERHEAD))]
    each = limits.message_tokens
    for index, size in enumerate(sorted(sizes[seq] for seq in kept)):
        if size > (share := room // (len(kept) - index)):
            each = share - MESSAGE_OVERHEAD
            break
        room -= size
    return body.model_copy(
        update={"unseen": tuple(sorted(kept)), "unseen_tokens": each if kept else 0}
    )


def _unread(session: Session, window: Window, through: int) -> list[Event]:
    """List unread feedback, and the messages and observation that a run awaits, newest first."""
    covered = covered_by(window.checkpoint)
    calls = read_backwards(session, window.at, covered, page_size=8, event_type="MODEL_CALL")
    steps = (e.body for e in calls if isinstance(e.body, ModelCall) and e.body.is_answered_step)
    seen = next((step.built_at for step in steps), 0)
    answers = hooks.input_awaited_after(session=session)
    awaited = max(seen, min((seq for seq in answers if seq is not None), default=through))

    found: list[Event] = []
    for event_type, after, most in (
        ("FEEDBACK", seen, MOST_EVENTS),
        ("USER_MSG", awaited, MOST_EVENTS),
        ("OBSERVATION", awaited, 1),
    ):
        newer = read_backwards(
            session, through, max(after, covered), event_type=event_type, slot=None
        )
        older = (e for e in reversed(window.unseen) if e.event_type == event_type and e.seq > after)
        found += islice(chain(newer, older), most)
    return sorted(found, key=lambda event: -event.seq)[:MOST_EVENTS]


def _room_left(session: Session, window: Window, body: Checkpoint, limits: Limits) -> int:
    """What the context would leave free under its cap, were this checkpoint written as it is."""
    bare = body.model_copy(update={"unseen": ()})
    trial = Window(
        at=window.at + 1,
        checkpoint=replace(pack(Draft(bare), actor=""), seq=window.at + 1),
        slotted=list(in_force(window.slotted).values()),
        unseen=(),
        recent=read_backwards(session, window.at, after=body.through or 0),
    )
    with suppress(ContextTooLarge):
        context = project(trial)
        if context.left_out:
            return limits.message_tokens  # Another checkpoint must follow, and will decide afresh.
        free = (limits.max_tokens - context.size.ceiling) / (context.ratio * 1.1)
        return min(int(free), limits.message_tokens)
    return 0
