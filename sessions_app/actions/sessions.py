"""Opening, forking, pausing and resuming sessions."""

import re
from itertools import islice

from django.db import transaction

from sessions_app import hooks
from sessions_app.archiving.prefetch import events_to_copy
from sessions_app.errors import Conflict, Invalid, NotFound, TooLarge
from sessions_app.log.append import append, locked
from sessions_app.log.audit import audit
from sessions_app.log.event import new_id
from sessions_app.log.payloads import SystemAction
from sessions_app.log.read import get_event, rows_of
from sessions_app.log.tombstones import inherited
from sessions_app.masking.mask import mask_text, mask_value
from sessions_app.models import ModelConnection, Session
from sessions_app.models.log import JUST_NOW

MAX_FORK_EVENTS = 1_000_000
_NAME = re.compile(r"[^\W_](?:[\w .:@+=-]{0,126}[\w.:@+=-])?")


def open_session(name: str, *, agent: str = "", user: str = "", title: str = "") -> Session:
    """Create the session, or return it if it exists with this agent and user."""
    check_name(name)
    if len(user) > 128 or not user.isprintable():
        raise Invalid("A session's user is printable text of at most 128 characters.")
    # Under this key, a numeric id is not taken for a card's number.
    if mask_value({"user_id": user}) != {"user_id": user}:
        raise Invalid("A session's user must not hold a credential, or anything else masked.")
    if len(agent) > 64 or not agent.isprintable():
        raise NotFound(f"There is no agent {agent[:64]!r}.")
    with transaction.atomic():
        # It counts as grown, so that the log's consumers hear of it even while it is empty.
        new = {"agent": agent, "user": user, "grown": True, "recency": JUST_NOW}
        session, created = Session.objects.get_or_create(
            name=name, defaults=new | {"title": as_title(title)}
        )
        if created:
            hooks.session_opened(session=session)
        elif (session.agent, session.user) != (agent, user):
            raise Conflict(
                f"The session {name} exists already, with another agent or user.",
                code="name_taken",
            )
    return session


def open_conversation(agent: str, user: str) -> Session:
    return open_session(f"{agent}-{new_id()[-8:]}", agent=agent, user=user)


def require_steerable(session: Session) -> None:
    if not session.is_steerable:
        source = "is imported history" if session.is_history else "is made from traces"
        raise Conflict(
            f"The session {session.name} {source}: it can be watched, but not steered.",
            code="session_not_steerable",
        )


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(
            "A session's name has 1 to 128 letters, digits, spaces or . _ - : @ + = characters, "
            "starts with a letter or digit, and does not end with a space."
        )
    if mask_text(name) != name:
        raise Invalid("A session's name must not hold a credential.")


def as_title(text: str) -> str:
    words = " ".join(mask_text(text[:2000]).split())
    printable = "".join(character for character in words if character.isprintable())
    return printable if len(printable) <= 80 else printable[:79] + "…"


def fork_session(
    source: Session, at: int, *, actor: str, name: str = "", model: str = ""
) -> Session:
    """Copy the log up to event `at` into a new, paused session. Every `seq` stays the same."""
    get_event(source, at)
    if at > MAX_FORK_EVENTS:
        raise TooLarge(f"A fork may copy at most {MAX_FORK_EVENTS:,} events.")
    name = name or f"{source.name[:110]}-fork-{new_id()[-6:]}"
    check_name(name)
    if model and not (model.isprintable() and ModelConnection.objects.filter(name=model).exists()):
        raise NotFound(f"There is no model {model[:64]!r}.")

    with events_to_copy(source, at) as events, transaction.atomic():
        fork, created = Session.objects.get_or_create(
            name=name,
            defaults={
                "agent": source.agent,
                "user": source.user,
                "model": model or source.model,
                "paused": True,
                "is_history": source.is_history,
                "forked_from": source,
                "forked_at": at,
            },
        )
        if not created:
            raise Conflict(f"The session {name} exists already.", code="name_taken")
        while batch := list(islice(events, 1000)):
            append(fork, *batch, origin="forked")
        details = {"source": source.name, "at": at, "model": fork.model}
        append(fork, SystemAction(action="forked", details=details), actor=actor)
        append(fork, *inherited(source, at))
        hooks.session_opened(session=fork)
        audit(actor, "session.forked", source.name, at=at, fork=fork.name)
    return fork


def set_paused(session: Session, paused: bool, *, actor: str, seen: int | None = None) -> bool:
    """Pause or resume a session, and return whether that changed it.

    A paused one takes events and feedback, but calls no model. `seen` is as for
    `require_same_pause`.
    """
    require_steerable(session)
    with locked(session):
        changed = Session.objects.filter(pk=session.pk, paused=not paused).update(paused=paused)
        session.paused = paused
        if session.forked_from_id and not paused:
            changed += any(hooks.resume_fork(session=session))
        if changed:
            if not paused:
                require_same_pause(session, seen, "resumed")
            append(session, SystemAction(action="paused" if paused else "resumed"), actor=actor)
            if not paused:
                hooks.session_resumed(session=session)
    return bool(changed)


def require_same_pause(session: Session, seen: int | None, resumption: str) -> None:
    """Refuse to lift a later pause than the one that was in force at event `seen`."""
    if seen is None:
        return
    since = rows_of(session).filter(seq__gt=seen, event_type=SystemAction.event_type)
    if since.first_field_startswith("action", resumption).exists():
        raise Conflict(
            f"{session.name} was resumed and paused again since you looked, so it stays paused. "
            "See why before you resume it.",
            code="paused_again",
        )
