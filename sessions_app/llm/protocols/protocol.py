"""What the console must know of a wire protocol. Each folder beside this file fills one in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sessions_app.llm.history import HistoryFormat
from sessions_app.llm.reader import ReplyReader
from sessions_app.llm.writer import ReplyWriter
from sessions_app.log.registry import Payload
from sessions_app.messages import Request
from sessions_app.values import JsonObject


@dataclass(frozen=True)
class Protocol:
    name: str
    """As `protocol` is written in an agent file."""
    title: str
    provider_url: str
    """The default `base_url`."""
    path: str
    models_path: str
    url_endings: tuple[str, ...]
    """What is taken off a `base_url` that includes part of `path`, in this order."""
    reply_tokens: int
    """The room to leave for a reply, when the model's table does not say."""
    needs_output_limit: bool
    headers: Callable[[str], dict[str, str]]
    """From an API key, which may be empty, to the headers that every request needs."""
    body: Callable[[Request], JsonObject]
    """Builds a request. It must be pure, because logged requests are rebuilt with it."""
    reader: Callable[[], ReplyReader]
    payloads_of: Callable[[Any], list[Payload]]
    """Parses one message of a transcript."""
    family: str
    """A server that speaks one protocol of a family is offered the others by the gateway."""
    history: HistoryFormat
    writer: type[ReplyWriter]
    limit_fields: tuple[str, ...] = ("max_completion_tokens", "max_tokens")
    """The keys of `extra_body` that limit a reply. The first that is set counts."""
    own_fields: tuple[str, ...] = ()
    """What `extra_body` may not set, besides the fields that are reserved in every protocol."""
    done_event: JsonObject | None = field(default=None, compare=False)
    """What `[DONE]` stands for, in a protocol whose streams may end with nothing else."""


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}
