"""Routes that store, search and curate memories."""

from collections.abc import Sequence
from typing import Literal

from django.http import HttpRequest
from ninja import Router
from pydantic_core import to_jsonable_python

from memory_app import store
from memory_app.api_schemas import (
    AlikePair,
    AlikePairs,
    FoundMemories,
    FoundMemory,
    MemoryChanges,
    MemoryPage,
    Merge,
    NewMemories,
    PairDecision,
    ServedMemory,
    Stored,
    StoredInBatch,
    StoredMemories,
)
from memory_app.content import Content
from memory_app.curation import VERBS, require_fit
from memory_app.duplicates import find_pairs, settle_pair
from memory_app.events import Result
from memory_app.learning.direct import consolidate
from memory_app.learning.explicit import remember_message
from memory_app.learning.review import FOR_EVERY_AGENT
from memory_app.models import Memory, Status
from memory_app.retrieval.search import search_memories
from memory_app.scopes import (
    SHARED,
    checked_scope,
    may_see,
    own_scope,
    require_own,
    require_reach,
    require_recall,
    seen_by,
    status_when_written,
)
from memory_app.staleness import newest_revision, require_no_clash
from sessions_app.access.policy import Principal, principal_of
from sessions_app.api.forms import PageSize, page_of
from sessions_app.errors import NotFound
from sessions_app.log.read import get_event
from sessions_app.log.schemas import Seq
from sessions_app.models import Role

router = Router(tags=["memories"])


@router.get("/memories", response=MemoryPage)
def list_memories(
    request: HttpRequest,
    status: Status | None = None,
    scope: str | None = None,
    after: Seq = 0,
    limit: PageSize = 100,
) -> MemoryPage:
    """Oldest first. `status=proposed` is the review queue. A confined token sees its scopes."""
    principal = _keeper(request)
    if scope is not None:
        require_reach(principal, checked_scope(scope))
    rows = seen_by(principal).filter(pk__gt=after)
    rows = rows.select_related("scope").prefetch_related("entities")
    if status:
        rows = rows.filter(status=status)
    if scope is not None:
        rows = rows.filter(scope__name=scope)
    page, following = page_of(rows, limit)
    return MemoryPage(memories=[ServedMemory.of(each, principal) for each in page], next=following)


@router.post("/memories", response=StoredMemories, exclude_none=True)
def store_memories(request: HttpRequest, body: NewMemories) -> StoredMemories:
    """Store all of the memories as given, in order, or none. Nothing is merged unless asked."""
    principal = principal_of(request)
    principal.require_writer()
    scopes = {content.scope for content in body.memories}
    statuses = {scope: status_when_written(principal, scope) for scope in scopes}
    items = [_new(content, statuses[content.scope]) for content in body.memories]
    settled: Sequence[tuple[Result | None, Memory]]
    if body.consolidate:
        with store.writing():
            settled = [consolidate(item, actor=principal.actor) for item in items]
    else:
        settled = [(None, memory) for memory in store.add(items, actor=principal.actor)]
    stored = [StoredInBatch(id=m.pk, status=m.status, result=result) for result, m in settled]
    return StoredMemories(memories=stored)


def _new(content: Content, status: Status) -> store.New:
    reason = FOR_EVERY_AGENT if status == Status.PROPOSED else ""
    return store.New(content, status, review_reason=reason)


@router.post("/sessions/{name}/events/{seq}/remember", response=Stored)
def remember(request: HttpRequest, name: str, seq: int) -> Stored:
    """Keep a message as a memory that cites it. Asking again adds nothing."""
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    require_reach(principal, own_scope(session))
    event = principal.require_seeing(get_event(session, seq))
    memory = remember_message(session, event, actor=principal.actor)
    return Stored(id=memory.pk, status=memory.status)


@router.get("/memories/search", response=FoundMemories)
def search(request: HttpRequest, q: str, scope: str = SHARED, k: int = 10) -> FoundMemories:
    """Up to `k` active memories of one scope, best first. `q` is plain text."""
    require_recall(principal_of(request))
    require_reach(principal_of(request), checked_scope(scope))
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


@router.get("/memories/pairs", response=AlikePairs)
def list_pairs(request: HttpRequest, before: Seq | None = None) -> AlikePairs:
    """Likely duplicates and contradictions, newest first. Pass `next` as `before` to look on."""
    principal, version = _curator(request), newest_revision()
    pairs, following = find_pairs(before)
    served = [
        AlikePair(
            older=ServedMemory.of(pair.older, principal),
            newer=ServedMemory.of(pair.newer, principal),
            is_repeat=pair.is_repeat,
        )
        for pair in pairs
    ]
    return AlikePairs(pairs=served, version=version, next=following)


@router.post("/memories/pairs", response=StoredMemories, exclude_none=True)
def settle(request: HttpRequest, body: PairDecision) -> StoredMemories:
    """Keep one of a pair, which then supersedes the other, or keep both."""
    as_of = newest_revision() if body.version is None else body.version
    settle_pair(body.older, body.newer, body.keep, actor=_curator(request).actor, as_of=as_of)
    both = map(store.find_memory, (body.older, body.newer))
    return StoredMemories(memories=[StoredInBatch(id=m.pk, status=m.status) for m in both])


@router.get("/memories/{int:memory_id}", response=ServedMemory)
def one_memory(request: HttpRequest, memory_id: int) -> ServedMemory:
    principal = principal_of(request)
    require_recall(principal)
    memory = store.find_memory(memory_id)
    if not may_see(principal, memory):
        raise NotFound(f"There is no memory {memory_id}.")
    return ServedMemory.of(memory, principal)


@router.patch("/memories/{int:memory_id}", response=ServedMemory)
def edit(request: HttpRequest, memory_id: int, body: MemoryChanges) -> ServedMemory:
    principal = _curator(request)
    changes = body.model_dump(exclude_unset=True, exclude={"version"})
    with store.writing():
        memory = store.find_memory(memory_id)
        if body.version is not None:
            require_no_clash(memory, body.version, to_jsonable_python(changes))
        return ServedMemory.of(store.revise(memory, actor=principal.actor, **changes), principal)


@router.post("/memories/{int:memory_id}/{verb}", response=ServedMemory)
def curate(
    request: HttpRequest,
    memory_id: int,
    verb: Literal["approve", "retract", "restore", "pin", "unpin"],
    version: Seq | None = None,
) -> ServedMemory:
    """To reject a proposal, retract it. With `version`, refused if the memory has changed since."""
    principal = _keeper(request) if verb == "retract" else _curator(request)
    change, _ = VERBS[verb]
    with store.writing():
        memory = store.find_memory(memory_id)
        require_own(principal, memory)
        if version is not None:
            require_fit(verb, memory, version)
        return ServedMemory.of(change(memory, actor=principal.actor), principal)


@router.post("/memories/merges", response=ServedMemory)
def merge(request: HttpRequest, body: Merge) -> ServedMemory:
    """Make one new memory, with this text, that supersedes those named."""
    principal = _curator(request)
    parts = [store.find_memory(memory_id) for memory_id in body.memories]
    return ServedMemory.of(store.merge(parts, body.text, actor=principal.actor), principal)


def _keeper(request: HttpRequest) -> Principal:
    """Return a curator, or a confined token that may write, and so looks after its own scopes."""
    if not (principal := principal_of(request)).is_confined:
        return _curator(request)
    principal.require_writer()
    require_recall(principal)
    return principal


def _curator(request: HttpRequest) -> Principal:
    principal = principal_of(request)
    principal.require_every_agent("Curating memory", Role.ADMIN)
    require_recall(principal)
    return principal
