"""The event that says what a forwarded request held, without repeating what the log has."""

from typing import Self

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

    @property
    def is_note(self) -> bool:
        return not self.gist

    @property
    def seqs(self) -> range:
        return range(self.first, self.last + 1)


class Kept(Value):
    """The messages of the base request from position `start` up to `stop`."""

    start: int
    stop: int


@register
class GatewayRequest(Payload):
    """Written as changes to the request at event `base`, so the log grows only by what is new."""

    event_type = "GATEWAY_REQUEST"
    draws_on = (*CONVERSATION, "INSTRUCTIONS")
    structure = frozenset({"base", "alternating", "step"})
    inline_chars = None

    base: int | None = None
    messages: tuple[Kept | MessageRef, ...]
    parameters: Patch | None = None
    alternating: bool = False
    """Whether notes are set off by assistant turns, for a model that demands it."""
    step: int

    @classmethod
    def blank(cls, data: JsonObject) -> JsonObject:
        """The gists stay, so that a message which the client sends again is not logged again."""
        places = [
            {key: value for key, value in message.items() if key not in ("exact", "patch")}
            for message in data["messages"]
        ]
        return super().blank(data) | {"messages": places}
