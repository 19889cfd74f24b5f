"""Writes the events that shorten a context: summaries, their corrections, and resets."""

from sessions_app import hooks
from sessions_app.context.cut import find_cut
from sessions_app.context.derive import derive_context, instructions_in
from sessions_app.context.size import size_of_text
from sessions_app.context.unread_input import with_unread_input
from sessions_app.context.window import covered_by, in_force, latest_checkpoint, load_window
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.append import CONSOLE, append, locked
from sessions_app.log.audit import audit
from sessions_app.log.event import Event
from sessions_app.log.payloads import Checkpoint, Reset, Summary, SummaryRequested
from sessions_app.models import Session
from sessions_app.values import checked_message


def record_checkpoint(session: Session, body: Checkpoint, *, actor: str = CONSOLE) -> Event | None:
    """Append the checkpoint, unless the one it was written from is no longer the latest."""
    with locked(session):
        window = load_window(session, session.last_seq)
        if body.previous != (window.checkpoint.seq if window.checkpoint else None):
            return None
        slots = in_force(window.slotted)
        through = session.last_seq if body.through is None else body.through
        carried = tuple(event.seq for event in slots.values())
        body = body.model_copy(update={"through": through, "in_force": carried})
        body = with_unread_input(session, window, body, instructions_in(slots).limits)
        return append(session, body, actor=actor)[0]


def reset_context(session: Session, *, actor: str) -> Event:
    """Start the context afresh. The log, the instructions, standing orders and state all stay."""
    with locked(session):
        latest = latest_checkpoint(session, session.last_seq)
        event = record_checkpoint(session, Reset(previous=latest and latest.seq), actor=actor)
        assert event is not None
        audit(actor, "context.reset", session.name, seq=event.seq)
    return event


def request_summary(session: Session, *, actor: str) -> Event:
    """Ask for the context to be summarised now, and log the request."""
    if not session.agent:
        raise Conflict(
            "A session with no agent has no model to summarise it.", code="session_has_no_agent"
        )
    if session.paused:
        raise Conflict("The session is paused. Resume it first.", code="session_paused")
    with locked(session):
        hooks.summary_requested(session=session)
        if find_cut(derive_context(session), requested=True) is None:
            raise Conflict(
                "There is too little in the context to summarise.", code="nothing_to_summarise"
            )
        return append(session, SummaryRequested(reason="operator"), actor=actor)[0]


def correct_summary(session: Session, seq: int, text: str, *, actor: str) -> Event:
    """Replace the words of the summary in use. The old ones stay in the log."""
    text = checked_message(text)
    with locked(session):
        window = load_window(session, session.last_seq)
        old = window.checkpoint
        if old is None or old.seq != seq or not isinstance(old.body, Summary):
            raise Conflict(
                f"Event {seq} is not the summary in use, so no model reads it now.",
                code="summary_not_in_use",
            )
        room = instructions_in(in_force(window.slotted)).limits.summary_tokens
        if (needed := size_of_text(text).ceiling) > room:
            raise Invalid(
                f"That would take up to {needed:,} tokens; a summary may take {room:,}.",
                code="summary_over_budget",
            )
        changes = {
            "text": text,
            "method": "correction",
            "previous": seq,
            "through": covered_by(old),
        }
        event = record_checkpoint(session, old.body.model_copy(update=changes), actor=actor)
        assert event is not None
        audit(actor, "context.summary_corrected", session.name, seq=event.seq, corrected=seq)
    return event
