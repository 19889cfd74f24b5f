"""Memories as JSON Lines: one object on each line, with its sources and its history."""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, BinaryIO, Self

from django.db.models import QuerySet
from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_core import to_jsonable_python

from memory_app import store
from memory_app.content import Content, Moment, content_of, storable_text
from memory_app.models import Memory, Status
from sessions_app.errors import Invalid, TooLarge, explain
from sessions_app.log.audit import audit_export
from sessions_app.log.read import events_by_id
from sessions_app.masking.mask import mask_value
from sessions_app.models import Session
from sessions_app.values import JsonObject, Value, dumps, storable

MAX_BYTES = 256 * 2**20
MAX_LINE_CHARS = 2_000_000
_BATCH = 500
_UID = r"^[\w-]{1,36}$"


class Citation(Value):
    session: str = Field(pattern=r"^[^\x00]{1,128}$")
    event_id: str = Field(pattern=r"^[^\x00]{1,200}$")


class Change(Value):
    action: str = Field(max_length=100)
    actor: str = Field(max_length=200)
    at: Moment
    state: JsonObject

    @field_validator("action", "actor", mode="before")
    @classmethod
    def _masked(cls, text: object) -> object:
        return storable_text(text) if isinstance(text, str) else text

    @field_validator("state")
    @classmethod
    def _masked_throughout(cls, state: JsonObject) -> JsonObject:
        if "\\u0000" in dumps(state).replace("\\\\", ""):
            raise ValueError("Must not hold U+0000")
        return dict(mask_value(state))


class MemoryLine(Content):
    """Only `text` and `scope` are required."""

    uid: str | None = Field(None, pattern=_UID)
    status: Status = Status.ACTIVE
    pinned: bool = False
    review_reason: str = Field("", pattern=r"^[^\x00]{0,200}$")
    replaces: str | None = Field(None, pattern=_UID)
    superseded_by: str | None = Field(None, pattern=_UID)
    created_at: Moment | None = None
    sources: tuple[Citation, ...] = ()
    history: tuple[Change, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: object) -> object:
        if not isinstance(data, dict):
            raise ValueError('Expected an object such as {"text": "...", "scope": "shared"}')
        return {key: value for key, value in data.items() if value is not None}

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.superseded_by and self.status == Status.ACTIVE:
            raise ValueError("An active memory cannot have superseded_by")
        return self


@dataclass(frozen=True)
class Imported:
    added: int
    skipped: int
    unlinked_sources: int


def export_lines(memories: QuerySet[Memory], *, actor: str) -> Iterator[str]:
    audit_export(actor, "export.memories", count=memories.count())
    return _lines_of(memories)


def _in_batches(memories: QuerySet[Memory]) -> Iterator[Memory]:
    """Yield them oldest first, with no cursor left open, since a download may stall."""
    rows = memories.select_related("scope", "replaces", "superseded_by").order_by("pk")
    rows, after = rows.prefetch_related("entities", "sources__session", "revisions"), 0
    while batch := list(rows.filter(pk__gt=after)[:_BATCH]):
        yield from batch
        after = batch[-1].pk


def _lines_of(memories: QuerySet[Memory]) -> Iterator[str]:
    for memory in _in_batches(memories):
        line = content_of(memory) | {
            "uid": memory.uid,
            "status": memory.status,
            "pinned": memory.pinned,
            "review_reason": memory.review_reason,
            "replaces": memory.replaces and memory.replaces.uid,
            "superseded_by": memory.superseded_by and memory.superseded_by.uid,
            "created_at": memory.created_at,
            "sources": [
                {"session": source.session.name, "event_id": source.event_id}
                for source in memory.sources.all()
            ],
            "history": [
                {"action": each.action, "actor": each.actor, "at": each.at, "state": each.state}
                for each in memory.revisions.all()
            ],
        }
        # In ASCII, which survives any terminal and any locale.
        yield json.dumps(line, default=to_jsonable_python) + "\n"


def read_lines(file: BinaryIO) -> list[MemoryLine]:
    content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TooLarge(f"A file of memories may hold at most {MAX_BYTES // 2**20} MB.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        number = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"Line {number} is not valid Unicode. Save the file as UTF-8.") from None
    # Not `splitlines`, which also breaks at characters that a JSON string may hold.
    lines = (line.lstrip("\ufeff").strip() for line in io.StringIO(text, newline=None))
    return [_parse(number, line) for number, line in enumerate(lines, 1) if line]


def _parse(number: int, line: str) -> MemoryLine:
    if len(line) > MAX_LINE_CHARS:
        raise TooLarge(f"Line {number} is longer than {MAX_LINE_CHARS:,} characters.")
    try:
        return MemoryLine.model_validate(
            storable(json.loads(line, object_pairs_hook=_without_repeats))
        )
    except ValidationError as error:
        raise Invalid(f"Line {number}: {explain(error.errors())}.") from None
    except Invalid as error:
        raise Invalid(f"Line {number}: {error}") from None
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "too large or too deep"
        raise Invalid(
            f"Line {number} is not JSON ({cause}). Each line must hold one whole object."
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise Invalid("A key is given twice.")
    return members


def import_lines(lines: Sequence[MemoryLine], *, actor: str) -> Imported:
    """Import all of the memories, or none. Those here already, by `uid` or text, are skipped.

    A line with no `uid` counts as here if its scope has the same text.
    """
    added: list[tuple[MemoryLine, Memory]] = []
    with store.writing():
        fresh = _fresh(lines)
        while batch := list(islice(fresh, _BATCH)):
            memories = store.add(list(map(_new, batch)), actor=actor, action="imported")
            added += zip(batch, memories, strict=True)
        unlinked = sum(_cite(line, memory) for line, memory in added)
        for line, memory in added:
            if line.replaces or line.superseded_by:
                store.relate(memory, replaces=line.replaces, superseded_by=line.superseded_by)
    return Imported(len(added), len(lines) - len(added), unlinked)


def _fresh(lines: Sequence[MemoryLine]) -> Iterator[MemoryLine]:
    uids = set(Memory.objects.values_list("uid", flat=True))
    texts = set(map(hash, Memory.objects.values_list("scope__name", "text").iterator()))
    for line in lines:
        words = hash((line.scope, line.text))
        is_here = line.uid in uids if line.uid else words in texts
        if not is_here:
            uids.add(line.uid or "")
            texts.add(words)
            yield line


def _new(line: MemoryLine) -> store.New:
    past = store.Past(line.uid, line.created_at, [dict(change) for change in line.history])
    return store.New(line, line.status, line.pinned, line.review_reason, past=past)


def _cite(line: MemoryLine, memory: Memory) -> int:
    """Link a memory to its source events, and return how many are in no session here."""
    missing = 0
    for source in line.sources:
        session = Session.objects.filter(name=source.session).first()
        if session and (found := events_by_id(session, [source.event_id])):
            store.cite(memory, session, found.values())
        else:
            missing += 1
    return missing
