"""The event that says what a forwarded request held, without repeating what the log has."""

from typing import ClassVar, Literal, Self

from sessions_app.log.registry import CONVERSATION, Payload, register
from sessions_app.values import JsonObject, Value


class Patch(Value):
    """The difference between two JSON objects, key by key."""

    put: JsonObject = {}
    drop: tuple[str, ...] = ()

    @classmethod
    def between(cls, old: JsonObject, new: JsonObject) -> Self | None:
        put = {key: value for key, value in new.items() if key not in old or old[key] != value}
        drop = tuple(key for key in old if key not in new)
        return cls(put=put, drop=drop) if put or drop else None


def patched(old: JsonObject, patch: Patch | None) -> JsonObject:
    if patch is None:
        return old
    return {key: value for key, value in (old | patch.put).items() if key not in patch.drop}


class MessageRef(Value):
    """One message of a request: events `first` to `last`."""

    first: int
    last: int
    gist: str = ""
    """The hashes of the client's message. An operator's note has none."""
    exact: str = ""
    patch: Patch | None = None
    """How the client's message, masked, differs from the plain wording of those events."""
    shape: JsonObject | None = None
    """The message with references to those events in place of their words. See `shapes`."""
    unseen: bool = False
    """The model is sent this, which the client never saw: a denied reply, or the refusal."""
    replaces: bool = False
    """The model is sent this in place of the client's message, which the gateway had changed."""

    unmasked: ClassVar = ("shape",)  # It is made from masked text.

    @property
    def is_note(self) -> bool:
        return not self.gist

    @property
    def seqs(self) -> range:
        return range(self.first, self.last + 1)


def _without_words(messages: list[JsonObject]) -> list[JsonObject]:
    """Keep the hashes, so that a message which the client sends again is not logged again."""
    worded = ("exact", "patch", "shape")
    return [{key: value for key, value in each.items() if key not in worded} for each in messages]


Aside = Literal["sub-agent", "branch", "side call"]


class Kept(Value):
    """The messages of the base request from position `start` up to `stop`."""

    start: int
    stop: int


@register
class GatewayRequest(Payload):
    """Written as changes to the request at event `base`, so the log grows only by what is new."""

    event_type = "GATEWAY_REQUEST"
    draws_on = (*CONVERSATION, "INSTRUCTIONS")
    structure = frozenset({"base", "alternating", "step", "protocol", "line", "aside", "reused"})
    inline_chars = None

    base: int | None = None
    messages: tuple[Kept | MessageRef, ...]
    parameters: Patch | None = None
    alternating: bool = False
    """Whether notes are set off by assistant turns, for a model that demands it."""
    step: int
    protocol: str = ""
    """Empty for Chat Completions."""
    reused: dict[str, int] = {}
    """Large parameters that are not stored again, each with the event that holds it."""
    line: str = ""
    """Which of the session's histories it belongs to. Empty for the main one."""
    aside: Aside | None = None
    """What that line is, unless it is the main one."""
    asked_for: str = ""
    """The model that the client named, the first time that another one answered in its place."""

    @classmethod
    def blank(cls, data: JsonObject) -> JsonObject:
        return super().blank(data) | {"messages": _without_words(data["messages"])}


@register
class GatewayReply(Payload):
    """Says what a client was sent, when that was not simply the model's reply to its request."""

    event_type = "GATEWAY_REPLY"
    template = "events/gateway_request.html"
    draws_on = CONVERSATION
    structure = frozenset({"known_as"})
    inline_chars = None

    messages: tuple[MessageRef, ...]
    """What the model's history goes on with. The last has the hash of what the client got."""
    known_as: str = ""
    """The provider's id of the reply, where a client that was given another may go on from it."""

    @classmethod
    def blank(cls, data: JsonObject) -> JsonObject:
        return super().blank(data) | {"messages": _without_words(data["messages"])}
