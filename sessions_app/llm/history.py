"""How a protocol lays out the history in a client's request. The gateway reads and adds to it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from sessions_app.errors import Invalid
from sessions_app.log.registry import Payload
from sessions_app.values import JsonObject


class HistoryFormat(ABC):
    """A *message* is an object with a `role`: a system prompt, an input, or one whole reply.

    In every protocol, `{"role": "user", "content": TEXT}` is one, and likewise for the assistant.
    """

    @abstractmethod
    def split(self, body: JsonObject) -> tuple[list[Any], JsonObject]:
        """Return a request's messages, and the rest of it. Raise `Invalid` if it has none."""

    @abstractmethod
    def join(self, messages: Sequence[JsonObject], parameters: JsonObject) -> JsonObject:
        """Undo `split`."""

    @abstractmethod
    def payloads_of(self, message: Any) -> list[Payload]:
        """Return what the message says, or raise `Invalid`."""

    @abstractmethod
    def message_of(self, reply: JsonObject) -> JsonObject:
        """Return the message that stands for a reply's document in later requests."""

    @abstractmethod
    def answered(self, message: JsonObject, refusals: Sequence[str]) -> list[JsonObject]:
        """Return the reply's message, and then messages that give each of its calls a refusal."""

    def user_of(self, parameters: JsonObject) -> Any:
        """Return the end user that a request names. `safety_identifier` succeeded `user`."""
        return parameters.get("user") or parameters.get("safety_identifier")

    def tools_in(self, messages: Sequence[JsonObject], parameters: JsonObject) -> Any:
        """Return the tools that a request offers, as it wrote them."""
        return parameters.get("tools") or parameters.get("functions")

    def asking_for_usage(self, parameters: JsonObject) -> JsonObject:
        """Return the parameters of a stream, with what makes it report its tokens."""
        return parameters

    def continues(self, parameters: JsonObject) -> str:
        """Return the id under which the provider keeps the earlier part of this history, if any."""
        return ""

    def ids_of(self, reply_id: str, parameters: JsonObject) -> list[str]:
        """Return what `continues` may give for the request after the one with this reply."""
        return []

    def continuing(self, parameters: JsonObject, reply_id: str) -> JsonObject:
        """Return the parameters of a request that goes on from another reply, or from none."""
        return parameters

    def keeps_every_reply(self, parameters: JsonObject) -> bool:
        """Tell whether the provider adds this request and its reply to a history that it keeps."""
        return False


def listed(body: JsonObject, key: str) -> tuple[list[Any], JsonObject]:
    """Return the list of messages under a key, and the rest of the body."""
    rest = dict(body)
    messages = rest.pop(key, None)
    if not isinstance(messages, list) or not messages:
        raise Invalid(f"`{key}` must be a list of at least one message.")
    return messages, rest
