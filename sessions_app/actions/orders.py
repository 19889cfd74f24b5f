"""Standing orders: feedback that stays in the context, word for word, until it is retired.

An order for a whole agent lives in the agent's main session. Its other sessions hold copies,
which `refresh_orders` brings up to date before each of their steps.
"""

from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.context.size import size_of_text
from sessions_app.db.prepared import named
from sessions_app.errors import Invalid, NotFound
from sessions_app.log.append import CONSOLE, append, locked
from sessions_app.log.event import Draft, Event, new_id
from sessions_app.log.payloads import Feedback, OrderRetired
from sessions_app.models import Job, Session
from sessions_app.work import jobs

EAGER_COPIES = 25
"""So many recent sessions show a change at once, rather than at their next step."""


def standing_orders(session: Session) -> dict[str, Event]:
    """The orders in force, oldest first, by order id."""
    events = now_in_force(session).values()
    return {event.body.order_id: event for event in events if isinstance(event.body, Feedback)}


def place_order(
    session: Session, text: str, *, actor: str, agent_wide: bool, expires_at: datetime | None
) -> Event:
    """Log a standing order for the session or its whole agent. Return its event in `session`."""
    if expires_at and not timedelta() < expires_at - timezone.now() < timedelta(days=36_500):
        raise Invalid("A standing order must expire in the future, and within a hundred years.")
    order = Feedback(text=text, order_id=new_id(), agent_wide=agent_wide, expires_at=expires_at)
    home = _main_session(session) if agent_wide else session

    with locked(home):
        for affected in {home, session}:
            _check_budget(affected, order)
        append(home, Draft(order, correlation_id=order.order_id), actor=actor)
        _schedule_expiry(home, order)
        if agent_wide:
            _copy_to_sessions(home, session)
        return standing_orders(session)[order.order_id]


def retire_order(session: Session, order_id: str, *, actor: str) -> None:
    """Retire an order. One that covers the agent is retired in all of its sessions."""
    with transaction.atomic():
        event = standing_orders(session).get(order_id)
        if event is None:
            raise NotFound("That standing order is not in force here.")
        # A fork is an experiment, and must not reach back into the live agent.
        shared = event.as_a(Feedback).agent_wide and not session.forked_from_id
        home = _main_session(session) if shared else session
        with locked(home):
            if original := standing_orders(home).get(order_id):
                append(home, _retirement(original), actor=actor)
            if shared:
                _copy_to_sessions(home, session)


def refresh_orders(session: Session) -> None:
    """Retire expired orders, and copy the changes to agent-wide ones from the main session."""
    if session.is_steerable and _changes(session):
        with locked(session):
            for draft, actor in _changes(session):
                append(session, draft, actor=actor)
                if isinstance(draft.body, Feedback):
                    _schedule_expiry(session, draft.body)


def _changes(session: Session) -> list[tuple[Draft, str]]:
    """The events that `refresh_orders` must append, each with its actor."""
    current = standing_orders(session)
    follows = session.agent not in ("", session.name) and not session.forked_from_id
    wanted = standing_orders(_main_session(session)) if follows else current

    changes = []
    for order_id, event in current.items():
        order = event.as_a(Feedback)
        if _has_expired(order) or (order.agent_wide and order_id not in wanted):
            changes.append((_retirement(event, expired=_has_expired(order)), CONSOLE))
    for order_id, event in wanted.items():
        order = event.as_a(Feedback)
        if order.agent_wide and order_id not in current and not _has_expired(order):
            changes.append((Draft(order, cause=event), event.actor))
    return changes


@jobs.handler("expire-orders", reserved=True)
def _expire(job: Job) -> None:
    session = Session.objects.get(pk=job.subject)
    refresh_orders(session)
    for event in standing_orders(session).values():
        _schedule_expiry(session, event.as_a(Feedback))


def _schedule_expiry(session: Session, order: Feedback) -> None:
    if order.expires_at:
        jobs.enqueue("expire-orders", session.pk, at=order.expires_at)


def _has_expired(order: Feedback) -> bool:
    return order.expires_at is not None and order.expires_at <= timezone.now()


def _retirement(event: Event, *, expired: bool = False) -> Draft:
    order = event.as_a(Feedback)
    retired = OrderRetired(order_id=order.order_id, text=order.text, expired=expired)
    return Draft(retired, cause=event)


def _main_session(session: Session) -> Session:
    if not session.agent or session.forked_from_id:
        raise Invalid("An order given in a fork, or without an agent, covers that session alone.")
    return named(Session, session.agent)


def _copy_to_sessions(main: Session, also: Session) -> None:
    recent = Session.objects.filter(agent=main.agent).order_by("-last_timestamp")[:EAGER_COPIES]
    for session in {also, *recent} - {main}:
        refresh_orders(session)


def _check_budget(session: Session, order: Feedback) -> None:
    slots = now_in_force(session)
    budget = instructions_in(slots).limits.order_tokens
    current = [event.body for event in slots.values() if isinstance(event.body, Feedback)]
    needed = sum(size_of_text(each.note()).ceiling for each in (*current, order))
    if needed > budget:
        raise Invalid(
            f"The standing orders of {session.name} would take up to {needed:,} tokens, and their "
            f"budget is {budget:,}. Shorten this one, retire another, or raise order_tokens.",
            code="orders_over_budget",
        )
