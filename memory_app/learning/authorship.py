"""Tells who wrote an event, which decides how far a memory may rest on it."""

import re

from django.db.models import Q

from sessions_app.log.event import Event
from sessions_app.log.payloads import Feedback, UserMsg
from sessions_app.log.read import rows_of
from sessions_app.models import Session

PEOPLE = ("USER_MSG", "FEEDBACK")
FROM_OUTSIDE = ("OBSERVATION", "TOOL_RESULT", "TRIGGER")

_PERSONS_TAGS = re.compile(r"</?(?:user[\w-]{0,30}|task|query|question|message|input)>")
_INJECTED = re.compile(r"<([A-Za-z][\w-]{0,40})(?: [^<>]{0,200})?>")
_CLIENTS_OWN = ("This session is being continued from a previous", "# AGENTS.md instructions for")


def without_injected(text: str) -> str:
    """Remove what a client adds to its user's words: blocks in tags, and coding agents' notes."""
    text, kept, at, unclosed = _PERSONS_TAGS.sub("", text), [], 0, set[str]()
    for opening in _INJECTED.finditer(text):
        if opening.start() < at or (closing := f"</{opening[1]}>") in unclosed:
            continue
        if (end := text.find(closing, opening.end())) >= 0:
            kept.append(text[at : opening.start()])
            at = end + len(closing)
        elif len(unclosed) < 100:
            unclosed.add(closing)
        else:
            break
    rest = "".join([*kept, text[at:]]).strip()
    return "" if rest.startswith(_CLIENTS_OWN) else rest


def own_words(event: Event) -> str:
    """The text of a person's message, less what the program that passed it on has added."""
    text: str = event.payload["text"]
    is_relayed = isinstance(event.body, UserMsg) and event.actor.startswith("token:")
    return without_injected(text) if is_relayed else text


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
