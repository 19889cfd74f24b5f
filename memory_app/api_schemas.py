"""What the routes for memories take and give."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from memory_app.content import MAX_CHARS, MAX_ENTITIES, Content, Moment, content_of
from memory_app.curation import MAX_AT_ONCE
from memory_app.duplicates import Keep
from memory_app.events import Result
from memory_app.models import Kind, Memory
from memory_app.staleness import version_of
from sessions_app.access.policy import Principal
from sessions_app.api.forms import Body
from sessions_app.log.schemas import Seq
from sessions_app.search.ranking import Score

MAX_BATCH = 1000


class NewMemories(Body):
    memories: Annotated[list[Content], Field(max_length=MAX_BATCH)]
    consolidate: bool = Field(
        False, description="Merge each with a memory that it repeats or extends."
    )


class Stored(BaseModel):
    id: int
    status: str


class StoredInBatch(Stored):
    result: Result | None = Field(
        default=None, description="What became of it. Only with `consolidate`."
    )


class StoredMemories(BaseModel):
    memories: list[StoredInBatch]


class FoundMemory(BaseModel):
    id: int
    text: str
    scope: str
    kind: str
    score: float
    parts: Score


class FoundMemories(BaseModel):
    memories: list[FoundMemory]
    by_meaning: bool
    note: str | None


class SourceEvent(BaseModel):
    session: str
    seq: int


class ServedMemory(Stored):
    version: int = Field(0, description="Rises with each change. Send it back with a change.")
    text: str
    scope: str
    kind: str
    entities: list[str]
    importance: int
    pinned: bool
    valid_from: datetime | None
    valid_until: datetime | None
    superseded_by: int | None
    review_reason: str
    sources: list[SourceEvent]

    @classmethod
    def of(cls, memory: Memory, principal: Principal) -> "ServedMemory":
        sources = memory.sources.filter(session__in=principal.sessions()).select_related("session")
        return cls(
            **content_of(memory),
            id=memory.pk,
            version=version_of(memory),
            status=memory.status,
            pinned=memory.pinned,
            superseded_by=memory.superseded_by_id,
            review_reason=memory.review_reason,
            sources=[SourceEvent(session=each.session.name, seq=each.seq) for each in sources],
        )


class MemoryPage(BaseModel):
    memories: list[ServedMemory]
    next: int | None


class MemoryChanges(Body):
    """A key that is left out keeps its value. Only the two times can be null."""

    text: str | None = Field(None, max_length=MAX_CHARS)
    scope: str | None = None
    kind: Kind | None = None
    entities: Annotated[list[str], Field(max_length=MAX_ENTITIES)] | None = None
    importance: int | None = None
    valid_from: Moment | None = None
    valid_until: Moment | None = None
    version: Seq | None = Field(None, description="Refuse if one of these keys has changed since.")


class Merge(Body):
    memories: list[int] = Field(max_length=MAX_AT_ONCE)
    text: str = Field(max_length=MAX_CHARS)


class AlikePair(BaseModel):
    older: ServedMemory
    newer: ServedMemory
    is_repeat: bool


class AlikePairs(BaseModel):
    pairs: list[AlikePair]
    version: int
    next: int | None


class PairDecision(Body):
    older: int
    newer: int
    keep: Keep
    version: Seq | None = Field(None, description="Refuse if either has changed since.")
