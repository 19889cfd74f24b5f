"""Tells who wrote an event, which decides how far a memory may rest on it."""

from django.db.models import Q

from sessions_app.log.event import Event
from sessions_app.log.payloads import Feedback, UserMsg
from sessions_app.log.read import rows_of
from sessions_app.models import Session

PEOPLE = ("USER_MSG", "FEEDBACK")
FROM_OUTSIDE = ("OBSERVATION", "TOOL_RESULT", "TRIGGER")


def has_strangers(session: Session) -> bool:
    """Whether the session's user messages come from someone who has no scope of their own."""
    return not session.user and session.name != session.agent


def vouches(session: Session, event: Event) -> bool:
    """Whether the event is from a person who may decide what the session's own scope holds.

    A standing order does not, or it would outlive its retirement as a memory.
    """
    if event.origin != "live" or event.slot:
        return False
    if isinstance(event.body, UserMsg):
        return not has_strangers(session)
    return isinstance(event.body, Feedback)


def has_read_outside_text(session: Session) -> bool:
    """Whether the session contains anything from a tool, a stranger or an import."""
    outside = (*FROM_OUTSIDE, "USER_MSG") if has_strangers(session) else FROM_OUTSIDE
    return rows_of(session).filter(Q(event_type__in=outside) | Q(origin="imported")).exists()
