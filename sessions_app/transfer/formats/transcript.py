"""What every format is read into, and what their readers share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sessions_app.errors import Invalid
from sessions_app.log.files.scratch import Scratch
from sessions_app.log.payloads import ModelCall
from sessions_app.log.registry import Payload
from sessions_app.log.schemas import nanoseconds
from sessions_app.messages import Usage
from sessions_app.transfer.json_file import Broken, JsonValue, blaming
from sessions_app.transfer.validate import MAX_NUMBER, NOT_REBUILDABLE
from sessions_app.values import JsonObject

BOOKKEEPING = "A record of bookkeeping was skipped."
OFF_BRANCH = "A message of an abandoned branch was skipped."
ATTACHMENT = {"type": "file"}
"""A part of a message for which a note stands in the text."""
TIME_KEYS = ("timestamp", "created_at", "createdAt", "created", "time")
_CACHE_READ = (
    *("cached_tokens", "cached_input_tokens", "input_token_details.cache_read"),
    *("input_tokens_details.cached_tokens", "prompt_tokens_details.cached_tokens"),
)
_CACHE_WRITE = ("cache_write_input_tokens", "input_token_details.cache_creation")


@dataclass(slots=True)
class Message:
    line: int
    payloads: list[Payload]
    time: int | None = None
    key: str = ""
    """Tells it from the others of a transcript that has an id, however the file grows."""
    step: ModelCall | None = None
    """What is known of the model call that it came from."""
    reply: str = ""
    """Shared by the pieces of one reply, where other messages may come between those."""
    sub_agent: str = ""


class Content(NamedTuple):
    """What identifies a transcript that has no id."""

    head: JsonObject
    items: Any
    """A list or a spool, which is longer once the file has grown."""


@dataclass
class Transcript:
    line: int
    kind: str
    """Begins the session's name."""
    identity: str | Content
    messages: Iterable[Message]
    title: str = ""
    user: Any = None
    details: JsonObject = field(default_factory=dict)
    sub_agent: str = ""
    """Set if it is only a sub-agent's part of the session."""


@dataclass(frozen=True)
class Reading:
    """What a reader has while it reads one file."""

    scratch: Scratch
    notes: Counter[str]
    """What was not kept as the file had it, and how often."""


def _never(fields: JsonObject) -> bool:
    return False


@dataclass(frozen=True)
class Format:
    title: str
    read: Callable[[JsonValue, Reading], Iterable[Transcript]]
    """Takes a document, an object with `messages`, or a spool of all the file's records."""
    is_document: Callable[[JsonObject], bool] = _never
    """Tells a value that is a whole transcript."""
    is_message: Callable[[JsonObject], bool] = _never
    """Tells a message that only this format has."""
    is_record: Callable[[JsonObject], bool] = _never
    """Tells a line of a log, whose lines are read together."""


@contextmanager
def expecting(line: int, what: str) -> Iterator[None]:
    """Blame the line for a value that lacks the keys or the types of its format."""
    try:
        with blaming(line, f"{what}: "):
            yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Broken(line, f"{what} is not in the form of its format ({error!r:.100})") from error


def time_of(fields: JsonObject, keys: Iterable[str] = TIME_KEYS) -> int | None:
    for key in keys:
        if fields.get(key) not in (None, ""):
            try:
                return nanoseconds(fields[key])
            except ValueError as error:
                raise Invalid(f"`{key}` is {str(fields[key])[:40]!r}. {error}") from error
    return None


def picked(fields: JsonObject, *keys: str) -> JsonObject:
    return {key: fields[key] for key in keys if fields.get(key)}


def model_call(model: Any = "", usage: Any = None, cost: Any = None, **facts: Any) -> ModelCall:
    """Describe a call that was made elsewhere. `usage` may be in any provider's words."""
    return ModelCall(
        purpose="step",
        model=str(model or "")[:200],
        built_at=0,
        projection=NOT_REBUILDABLE,
        digest="",
        estimate=0,
        usage=_usage(usage) if isinstance(usage, dict) else None,
        cost=_number(cost),
        **facts,
    )


def _usage(given: JsonObject) -> Usage | None:
    def count(*paths: str) -> int:
        for outer, _, inner in (path.partition(".") for path in paths):
            value = given.get(outer)
            if number := _number(value.get(inner) if isinstance(value, dict) else value):
                return int(number)
        return 0

    # Anthropic alone counts these apart from the input.
    read, written = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    usage = Usage(
        input=count("prompt_tokens") or count("input_tokens") + read + written,
        output=count("output_tokens", "completion_tokens"),
        cache_read=read or count(*_CACHE_READ),
        cache_write=written or count(*_CACHE_WRITE),
    )
    return usage if usage.input or usage.output else None


def _number(value: Any) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < MAX_NUMBER else None
