"""Writes the events that shorten a context: summaries, their corrections, and resets."""

from sessions_app.context.counting import size_of_text
from sessions_app.context.cut import find_cut
from sessions_app.context.derive import derive_context, instructions_in
from sessions_app.context.entries import entry_for
from sessions_app.context.limits import Limits
from sessions_app.context.window import Window, covered_by, in_force, latest_checkpoint, load_window
from sessions_app.errors import Conflict, Invalid
from sessions_app.feedback import checked_message
from sessions_app.log.append import CONSOLE, append, locked
from sessions_app.log.event import Event
from sessions_app.log.payloads import Checkpoint, ModelCall, Reset, Summary, SummaryRequested
from sessions_app.log.read import read_backwards
from sessions_app.models import Session
from sessions_app.signals import summary_asked


def record_checkpoint(session: Session, body: Checkpoint, *, actor: str = CONSOLE) -> Event | None:
    """Append the checkpoint, unless the one it was written from is no longer the latest."""
    with locked(session):
        window = load_window(session, session.last_seq)
        if body.previous != (window.checkpoint.seq if window.checkpoint else None):
            return None
        slots = in_force(window.slotted)
        through = session.last_seq if body.through is None else body.through
        carried = {
            "through": through,
            "in_force": tuple(event.seq for event in slots.values()),
            "unseen": _unseen_feedback(session, window, through, instructions_in(slots).limits),
        }
        return append(session, body.model_copy(update=carried), actor=actor)[0]


def reset_context(session: Session, *, actor: str) -> Event:
    """Start the context afresh. The log, the instructions, standing orders and state all stay."""
    with locked(session):
        latest = latest_checkpoint(session, session.last_seq)
        event = record_checkpoint(session, Reset(previous=latest and latest.seq), actor=actor)
    assert event is not None
    return event


def request_summary(session: Session, *, actor: str) -> Event:
    if not session.agent:
        raise Conflict("A session with no agent has no model to summarise it.")
    if session.paused:
        raise Conflict("The session is paused. Resume it first.")
    with locked(session):
        summary_asked.send(Session, session=session)
        if find_cut(derive_context(session), requested=True) is None:
            raise Conflict("There is too little in the context to summarise.")
        return append(session, SummaryRequested(reason="operator"), actor=actor)[0]


def correct_summary(session: Session, seq: int, text: str, *, actor: str) -> Event:
    """Replace the words of the summary in use. The old ones stay in the log."""
    text = checked_message(text)
    with locked(session):
        window = load_window(session, session.last_seq)
        old = window.checkpoint
        if old is None or old.seq != seq or not isinstance(old.body, Summary):
            raise Conflict(f"Event {seq} is not the summary in use, so no model reads it now.")
        room = instructions_in(in_force(window.slotted)).limits.summary_tokens
        if (needed := size_of_text(text).ceiling) > room:
            raise Invalid(f"That would take up to {needed:,} tokens; a summary may take {room:,}.")
        changes = {
            "text": text,
            "method": "correction",
            "previous": seq,
            "through": covered_by(old),
        }
        event = record_checkpoint(session, old.body.model_copy(update=changes), actor=actor)
    assert event is not None
    return event


def _unseen_feedback(
    session: Session, window: Window, through: int, limits: Limits
) -> tuple[int, ...]:
    """The newest feedback, within a budget, that the checkpoint covers but no step has read."""
    covered = covered_by(window.checkpoint)
    calls = read_backwards(session, window.at, covered, page_size=8, event_type="MODEL_CALL")
    steps = (e.body for e in calls if isinstance(e.body, ModelCall) and e.body.is_answered_step)
    seen = next((step.built_at for step in steps), 0)

    newer = read_backwards(session, through, max(seen, covered), event_type="FEEDBACK", slot=None)
    older = [event for event in reversed(window.unseen) if event.seq > seen]
    room, kept = limits.order_tokens, []
    for event in (*newer, *older):
        entry = entry_for(event, limits)
        if entry and entry.ceiling <= room:
            room -= entry.ceiling
            kept.append(event.seq)
    return tuple(reversed(kept))
