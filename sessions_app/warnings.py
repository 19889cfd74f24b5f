"""Tells the operator, in the thread, that something is wrong."""

from sessions_app import hooks
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft
from sessions_app.log.payloads import WarningRaised
from sessions_app.log.read import read_backwards
from sessions_app.models import Session

QUIET_EVENTS = 200
"""A warning is not repeated while the same one stands among this many recent events."""


def warn(session: Session, code: str, text: str, *, run_id: str | None = None) -> None:
    """Log a warning, unless one with the same code was logged recently."""
    with locked(session):
        last = session.last_seq
        recent = read_backwards(session, last, after=last - QUIET_EVENTS, event_type="WARNING")
        if any(event.payload.get("code") == code for event in recent):
            return
        [event] = append(session, Draft(WarningRaised(code=code, text=text), run_id=run_id))
        hooks.warning_raised(session=session, event=event)
