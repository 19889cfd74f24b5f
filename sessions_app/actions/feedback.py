"""What a person says to a session: feedback, and messages in a conversation."""

from datetime import datetime

from django.db import transaction

from sessions_app import hooks
from sessions_app.actions import orders
from sessions_app.actions.sessions import as_title, require_steerable
from sessions_app.errors import Invalid
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft, Event, new_id
from sessions_app.log.payloads import Feedback, UserMsg
from sessions_app.models import Session
from sessions_app.values import checked_message, well_formed


def give_feedback(
    session: Session,
    text: str,
    *,
    actor: str,
    standing: bool = False,
    agent_wide: bool = False,
    expires_at: datetime | None = None,
    wake: bool = True,
) -> Event:
    require_steerable(session)
    text = checked_message(text)
    if not standing and (agent_wide or expires_at):
        raise Invalid("Only a standing order can cover a whole agent, or expire.")
    with transaction.atomic():
        if standing:
            event = orders.place_order(
                session, text, actor=actor, agent_wide=agent_wide, expires_at=expires_at
            )
        else:
            [event] = append(
                session, Draft(Feedback(text=text), correlation_id=new_id()), actor=actor
            )
        if wake:
            hooks.wake_agent(session=session, event=event, trigger="feedback")
    return event


def send_message(session: Session, text: str, *, actor: str) -> Event:
    """Log a user message, and wake the agent."""
    require_steerable(session)
    text = checked_message(text)
    with locked(session):
        [event] = append(session, Draft(UserMsg(text=text), correlation_id=new_id()), actor=actor)
        name_conversation(session, text)
        hooks.wake_agent(session=session, event=event, trigger="message")
    return event


def name_conversation(session: Session, first_message: str) -> None:
    """Title a user's conversation with its first message, if it has no title yet."""
    if session.user and not session.title:
        # The row decides, since this copy may be one whose title is hidden from the sender.
        title = as_title(well_formed(first_message))
        if Session.objects.filter(pk=session.pk, title="").update(title=title):
            session.title = title
