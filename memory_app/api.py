"""Routes that store, read and search memories."""

from datetime import datetime
from typing import Annotated

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from memory_app import store
from memory_app.content import Content, content_of
from memory_app.learning.asked import remember_message
from memory_app.learning.review import FOR_EVERY_AGENT
from memory_app.models import Status
from memory_app.retrieval.ranking import Score
from memory_app.retrieval.search import search_memories
from memory_app.scopes import (
    SHARED,
    checked_scope,
    may_see,
    own_scope,
    require_reach,
    require_recall,
    status_when_written,
)
from sessions_app.access.policy import asking
from sessions_app.api.forms import Body
from sessions_app.errors import NotFound
from sessions_app.log.read import get_event
from sessions_app.models import Role

router = Router(tags=["memories"])

MAX_BATCH = 1000


class NewMemories(Body):
    memories: Annotated[list[Content], Field(max_length=MAX_BATCH)]


class Stored(BaseModel):
    id: int
    status: str


class StoredMemories(BaseModel):
    memories: list[Stored]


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
    text: str
    scope: str
    kind: str
    entities: list[str]
    importance: int
    pinned: bool
    valid_from: datetime | None
    valid_until: datetime | None
    superseded_by: int | None
    sources: list[SourceEvent]


@router.post("/memories", response=StoredMemories)
def store_memories(request: HttpRequest, body: NewMemories) -> StoredMemories:
    """Store all of the memories as given, in order, or none. Nothing is merged."""
    principal = asking(request)
    principal.require_writer()
    scopes = {content.scope for content in body.memories}
    statuses = {scope: status_when_written(principal, scope) for scope in scopes}
    items = [_new(content, statuses[content.scope]) for content in body.memories]
    stored = store.add(items, actor=principal.actor)
    return StoredMemories(memories=[Stored(id=each.pk, status=each.status) for each in stored])


def _new(content: Content, status: Status) -> store.New:
    reason = FOR_EVERY_AGENT if status == Status.PROPOSED else ""
    return store.New(content, status, review_reason=reason)


@router.post("/sessions/{name}/events/{seq}/remember", response=Stored)
def remember(request: HttpRequest, name: str, seq: int) -> Stored:
    """Keep a message as a memory that cites it. Asking again adds nothing."""
    principal = asking(request)
    session = principal.session(name, Role.OPERATOR)
    require_reach(principal, own_scope(session))
    event = principal.require_seeing(get_event(session, seq))
    memory = remember_message(session, event, actor=principal.actor)
    return Stored(id=memory.pk, status=memory.status)


@router.get("/memories/search", response=FoundMemories)
def search(request: HttpRequest, q: str, scope: str = SHARED, k: int = 10) -> FoundMemories:
    """Up to `k` active memories of one scope, best first. `q` is plain text."""
    require_recall(asking(request))
    require_reach(asking(request), checked_scope(scope))
    found = search_memories(q, [scope], k)
    memories = [
        FoundMemory(
            id=hit.memory.pk,
            text=hit.memory.text,
            scope=scope,
            kind=hit.memory.kind,
            score=round(hit.score.total, 4),
            parts=hit.score.rounded(),
        )
        for hit in found.hits
    ]
    return FoundMemories(memories=memories, by_meaning=found.by_meaning, note=found.note or None)


@router.get("/memories/{int:memory_id}", response=ServedMemory)
def one_memory(request: HttpRequest, memory_id: int) -> ServedMemory:
    principal = asking(request)
    require_recall(principal)
    memory = store.find_memory(memory_id)
    if not may_see(principal, memory):
        raise NotFound(f"There is no memory {memory_id}.")
    sources = memory.sources.filter(session__in=principal.sessions()).select_related("session")
    return ServedMemory(
        **content_of(memory),
        id=memory.pk,
        status=memory.status,
        pinned=memory.pinned,
        superseded_by=memory.superseded_by_id,
        sources=[SourceEvent(session=each.session.name, seq=each.seq) for each in sources],
    )
