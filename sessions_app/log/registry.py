"""What an event type is, and how an app adds one."""

import re
from collections.abc import Collection
from typing import Any, ClassVar, TypeVar, get_origin

from django.core.exceptions import ImproperlyConfigured

from sessions_app.values import JsonObject, Value, dumps

REDACTED = "[redacted]"
"""Stands in for the words that a redaction erased."""
CONVERSATION = ("USER_MSG", "ASSISTANT_MSG", "OBSERVATION", "TOOL_CALL", "TOOL_RESULT")
CONTEXT_TYPES = "<context>"
"""In `draws_on`: every type that a model can be sent."""
ALL_TYPES = "<all>"
"""In `draws_on`: every type that a group can be granted, other than private ones."""


class Payload(Value):
    """The content of one type of event. Subclass it, and decorate the class with `register`."""

    event_type: ClassVar[str]
    version: ClassVar[int] = 1

    template: ClassVar[str] = ""
    """Draws the event in the thread. The default is `events/<type in lower case>.html`."""
    section: ClassVar[str] = "history"
    """Where the inspector counts the tokens of `note`."""
    postable: ClassVar[frozenset[str]] = frozenset()
    """The fields that a client of the API may set. With none, only the server writes the type."""
    searchable: ClassVar[bool] = False
    """Whether history search finds the event by its `content`."""
    private: ClassVar[bool] = False
    """Whether it is kept from the agent that it is about, and from every agent's token."""
    inline_chars: ClassVar[int | None] = 64_000
    """A longer field moves to blob storage and leaves an excerpt. None keeps the payload whole."""
    spelled_out: ClassVar[frozenset[str]] = frozenset()
    """Fields that are stored even when empty."""
    unmasked: ClassVar[frozenset[str]] = frozenset()
    """Fields that cannot hold a secret, and that a custom masking pattern must not damage."""
    structure: ClassVar[frozenset[str]] = frozenset()
    """The fields that outlive a redaction: ids and numbers that readers need, never words."""
    repeats_cause: ClassVar[bool] = False
    """Whether it holds a copy of its cause's words, so that the two are redacted together."""
    draws_on: ClassVar[Collection[str]] = ()
    """The event types whose content it repeats. To read it takes the right to read those too."""

    def note(self) -> str | None:
        """The user message that a model reads in place of this event, if there is one."""
        return None

    def content(self) -> str:
        """The event as plain text, for searching, reading back and counting tokens."""
        text = getattr(self, "text", None)
        return text if isinstance(text, str) else dumps(self.model_dump(exclude_defaults=True))

    def preview_text(self) -> str:
        """The event in a few plain words, for a list or a graph that leads to the event itself."""
        return self.content()

    @classmethod
    def also_draws_on(cls, data: JsonObject) -> Collection[str]:
        """The types that one event repeats, beyond `draws_on`.

        It is given the stored data, so that an event which does not validate is protected too.
        """
        return ()

    def slot(self) -> str | None:
        """The latest event in each slot is *in force*: it outlives every summary and reset."""
        return None

    def empties_slot(self) -> bool:
        return False

    @classmethod
    def upgrade(cls, data: JsonObject, version: int) -> JsonObject:
        """Turn a payload that was stored under an older `version` into the current form."""
        return data

    @classmethod
    def blank(cls, data: JsonObject) -> JsonObject:
        """What a redaction leaves of stored data. Blanking that again must change nothing."""
        left: JsonObject = {}
        for name, field in cls.model_fields.items():
            if name in cls.structure and name in data:
                left[name] = data[name]
            elif field.is_required():
                left[name] = _STAND_INS.get(get_origin(field.annotation) or field.annotation)
            elif name in cls.spelled_out:
                left[name] = field.default
        return left


def joined(*parts: str | None) -> str:
    """Join the parts of a preview, without the empty ones."""
    return " · ".join(filter(None, parts))


_STAND_INS: dict[Any, Any] = {str: REDACTED, tuple: [], list: [], dict: {}}

PAYLOAD_TYPES: dict[str, type[Payload]] = {}

P = TypeVar("P", bound=Payload)


def register(payload_type: type[P]) -> type[P]:
    """Add an event type. A malformed or repeated name is an error at start-up."""
    name = payload_type.event_type
    if not re.fullmatch(r"[A-Z][A-Z0-9_]{0,63}", name):
        raise ImproperlyConfigured(f"The event type {name!r} must look like USER_MSG.")
    if PAYLOAD_TYPES.setdefault(name, payload_type) is not payload_type:
        raise ImproperlyConfigured(f"The event type {name} is registered twice.")
    return payload_type
