"""A session's context, and the request that it makes, at any point of its log."""

from base64 import b64encode
from dataclasses import replace
from itertools import chain

from sessions_app.context.cache import cached_window
from sessions_app.context.entries import Entry
from sessions_app.context.projection import Context, project
from sessions_app.context.turns import messages_of
from sessions_app.context.window import in_force, load_window
from sessions_app.errors import Invalid
from sessions_app.llm.protocols.chat_completions.request import wire_messages
from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.files.stores import Unreadable
from sessions_app.log.payloads import Instructions
from sessions_app.log.read import head_seq
from sessions_app.log.tail_cache import TailCache
from sessions_app.messages import Message, ModelProfile, Picture, Request
from sessions_app.models import Session
from sessions_app.values import JsonObject

PLAIN = ModelProfile(name="plain", protocol="openai", model="")


def derive_context(
    session: Session, at: int | None = None, tail: TailCache | None = None
) -> Context:
    """The context once event `at` had been stored; by default, now.

    That of now comes from the process's cache. For earlier ones, passing the same `tail` each time
    spares reading the same events again.
    """
    last = head_seq(session)
    if at is not None and not 0 <= at <= last:
        raise Invalid(f"There is no event {at}: the session {session.name} ends at {last}.")
    if at is not None and at < last:
        return project(load_window(session, at, tail))
    with cached_window(session, last) as (window, memo):
        return project(window, memo)


def derive_messages(session: Session, at: int | None = None) -> list[JsonObject]:
    """The context in Chat Completions form."""
    return chat_messages(derive_context(session, at))


def chat_messages(context: Context) -> list[JsonObject]:
    return wire_messages(replace(request_for(context), profile=PLAIN))


def request_for(context: Context) -> Request:
    head = [(entry.message, entry) for entry in context.head]
    messages = [
        _illustrated(message, entry) if entry and entry.images else message
        for message, entry in chain(head, messages_of(context.turns))
    ]
    return Request(
        profile=context.instructions.model or PLAIN,
        system=context.instructions.text,
        messages=tuple(messages),
        tools=context.instructions.tools,
    )


def now_in_force(session: Session) -> dict[str, Event]:
    """The instructions, state and standing orders, by slot."""
    with cached_window(session, head_seq(session)) as (window, _):
        return in_force(window.slotted)


def instructions_in(slots: dict[str, Event]) -> Instructions:
    event = slots.get("instructions")
    return event.as_a(Instructions) if event else Instructions(text="")


def _illustrated(message: Message, entry: Entry) -> Message:
    text, pictures = message.text, []
    for image in entry.images:
        try:
            pictures.append(Picture(image.media_type, b64encode(blobs.get(image.sha256)).decode()))
        except Unreadable:
            text += "\n[An image could not be read from storage.]"
    return replace(message, text=text, pictures=tuple(pictures))
