"""What people, models and tools say to one another."""

from base64 import b64decode, b64encode
from collections.abc import Collection
from typing import Literal

from pydantic import AwareDatetime, Field

from sessions_app.log.registry import ALL_TYPES, Payload, register
from sessions_app.messages import Layout, Thinking
from sessions_app.values import JsonObject, Value, dumps

MAX_IMAGES = 20
MAX_IMAGE_BYTES = 5_000_000
MediaType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
IMAGE_SIGNATURES: dict[MediaType, bytes] = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}
"""How a file of each type begins."""


class Image(Value):
    """Given with `data` in base64, which `append` swaps for the `sha256` of a blob."""

    media_type: MediaType
    data: str = ""
    sha256: str = Field("", pattern=r"^([0-9a-f]{64})?$")

    @classmethod
    def from_bytes(cls, content: bytes) -> "Image | None":
        """Return the image if models can read it. Its bytes give its type, since labels mislead."""
        is_other_riff = content.startswith(b"RIFF") and content[8:12] != b"WEBP"
        if len(content) > MAX_IMAGE_BYTES or is_other_riff:
            return None
        kinds = (kind for kind, start in IMAGE_SIGNATURES.items() if content.startswith(start))
        return next((cls(media_type=k, data=b64encode(content).decode()) for k in kinds), None)

    @classmethod
    def from_base64(cls, encoded: str) -> "Image | None":
        try:
            return cls.from_bytes(b64decode("".join(encoded.split()), validate=True))
        except ValueError:
            return None


@register
class UserMsg(Payload):
    event_type = "USER_MSG"
    postable = frozenset({"text", "images"})
    searchable = True

    text: str
    images: tuple[Image, ...] = Field((), max_length=MAX_IMAGES)

    def note(self) -> str:
        return self.text


@register
class AssistantMsg(Payload):
    event_type = "ASSISTANT_MSG"
    postable = frozenset({"text"})
    searchable = True
    inline_chars = 128_000  # A signed block of reasoning is of use only when it is whole.

    text: str
    thinking: tuple[Thinking, ...] = ()
    layout: Layout | None = None

    @property
    def providers_blocks(self) -> list[JsonObject]:
        """What the provider did by itself within this reply, such as a web search."""
        blocks = self.layout.blocks if self.layout else ()
        return [block.data for block in blocks if block.kind == "other" and block.data]

    def preview_text(self) -> str:
        return self.text.replace("**", "").replace("`", "")


@register
class Observation(Payload):
    event_type = "OBSERVATION"
    structure = frozenset({"is_error"})
    postable = frozenset({"text", "source"})
    searchable = True

    text: str
    source: str = Field("", max_length=200)
    selected: str | None = None
    """What the tool's `select` picked from `text` for the model."""
    is_error: bool = False
    images: tuple[Image, ...] = Field((), max_length=MAX_IMAGES)

    def note(self) -> str:
        label = f"Observation from {self.source}" if self.source else "Observation"
        if self.is_error:
            label += " (it failed, so the current state is unknown)"
        return f"{label}:\n{self.text if self.selected is None else self.selected}"


@register
class Feedback(Payload):
    event_type = "FEEDBACK"
    structure = frozenset({"order_id", "agent_wide", "expires_at"})
    postable = frozenset({"text"})
    searchable = True
    section = "orders"

    text: str
    order_id: str = ""
    """Set on a standing order, and the same in every session that holds it."""
    agent_wide: bool = False
    expires_at: AwareDatetime | None = None

    def note(self) -> str:
        if self.order_id:
            return f"Standing order from your operator, in force until withdrawn:\n{self.text}"
        return f"Feedback from your operator:\n{self.text}"

    def preview_text(self) -> str:
        return f"Standing order: {self.text}" if self.order_id else self.text

    def slot(self) -> str | None:
        return f"order:{self.order_id}" if self.order_id else None


@register
class OrderRetired(Payload):
    event_type = "ORDER_RETIRED"
    structure = frozenset({"order_id", "expired"})
    draws_on = ("FEEDBACK",)
    section = "orders"

    order_id: str
    text: str
    expired: bool = False

    def note(self) -> str:
        cause = "has expired" if self.expired else "was retired by your operator"
        return f"This standing order {cause} and no longer applies:\n{self.text}"

    def slot(self) -> str:
        return f"order:{self.order_id}"

    def empties_slot(self) -> bool:
        return True


@register
class Notice(Payload):
    """The console's own words to the model."""

    event_type = "NOTICE"
    structure = frozenset({"kind"})

    text: str
    kind: str

    def note(self) -> str:
        return f"Notice from the console: {self.text}"


@register
class ImagesDropped(Payload):
    """A provider refused a picture. Earlier ones are sent no more, or every request would fail."""

    event_type = "IMAGES_DROPPED"
    template = "events/notice.html"

    text: str = "The pictures in earlier messages could not be read, and are left out."

    def note(self) -> str:
        return f"Notice from the console: {self.text}"


@register
class ToolCall(Payload):
    event_type = "TOOL_CALL"
    structure = frozenset({"call_id", "name"})
    postable = frozenset({"call_id", "name", "arguments"})
    spelled_out = frozenset({"arguments"})
    searchable = True

    call_id: str = Field(max_length=500)
    name: str = Field(max_length=500)
    arguments: JsonObject = {}
    provider_id: str = ""
    problem: str = ""
    """Why the call cannot be run as the model wrote it, in which case `raw_arguments` is kept."""
    raw_arguments: str = ""

    def content(self) -> str:
        return f"{self.name} {dumps(self.arguments)}"

    @classmethod
    def blank(cls, data: JsonObject) -> JsonObject:
        return super().blank(data) | {"problem": "The call's arguments were redacted."}


@register
class ToolResult(Payload):
    event_type = "TOOL_RESULT"
    structure = frozenset({"call_id", "is_error", "outcome", "paged", "latency_ms"})
    postable = frozenset({"call_id", "text", "is_error"})
    spelled_out = frozenset({"is_error"})
    searchable = True
    inline_chars = 16_000

    call_id: str = Field(max_length=500)
    text: str
    is_error: bool = False
    selected: str | None = None
    """What the tool's `select` picked from `text` for the model."""
    outcome: Literal["refused", "unknown"] | None = None
    """Set when the call was never run, or when nobody knows whether it took effect."""
    rules: tuple[JsonObject, ...] = ()
    """The rules that refused the call."""
    paged: bool = False
    """A page of the log that a built-in tool read back. It is sized already, so it is not cut."""
    latency_ms: int | None = None
    images: tuple[Image, ...] = Field((), max_length=MAX_IMAGES)

    @classmethod
    def also_draws_on(cls, data: JsonObject) -> Collection[str]:
        return (ALL_TYPES,) if data.get("paged") else ()


def images_in(body: Payload | None) -> tuple[Image, ...]:
    return body.images if isinstance(body, UserMsg | Observation | ToolResult) else ()
