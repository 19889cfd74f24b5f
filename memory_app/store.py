"""Every change to a memory. Each leaves a revision that names its actor, and none erases."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone
from pydantic_core import to_jsonable_python

from memory_app.content import MAX_ENTITIES, Content, content_of, fingerprint, named_in
from memory_app.models import Entity, Memory, Revision, Scope, Source, Status
from memory_app.retrieval import indexing
from memory_app.scopes import SHARED
from sessions_app.errors import Conflict, Invalid, NotFound
from sessions_app.log.append import CONSOLE
from sessions_app.log.audit import audit
from sessions_app.log.event import Event, new_id
from sessions_app.models import Session
from sessions_app.work import jobs

TELL_HOLDERS = "tell-holders"
UPKEEP = "memory-upkeep"
UPKEEP_EVERY = timedelta(hours=1)


@dataclass(frozen=True)
class Past:
    """What an imported memory brings with it."""

    uid: str | None = None
    created_at: datetime | None = None
    revisions: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True)
class New:
    content: Content
    status: Status = Status.ACTIVE
    pinned: bool = False
    review_reason: str = ""
    replaces: Memory | None = None
    past: Past = Past()


@contextmanager
def writing() -> Iterator[None]:
    """Open a transaction in which nobody else changes a memory. Take a session's lock first."""
    with transaction.atomic():
        Scope.objects.select_for_update(no_key=True).get_or_create(name=SHARED)
        yield


def find_memory(memory_id: int) -> Memory:
    rows = Memory.objects.select_related("scope")
    memory = rows.filter(pk=memory_id).first() if 0 < memory_id < 2**63 else None
    if memory is None:
        raise NotFound(f"There is no memory {memory_id}.")
    return memory


def add(items: Sequence[New], *, actor: str, action: str = "created") -> list[Memory]:
    """Store all of the items as given, in order, or none."""
    about = [item.content.about for item in items]
    with writing():
        scopes = {name: _scope(name) for name in {item.content.scope for item in items}}
        memories = Memory.objects.bulk_create(
            Memory(
                **_columns(item.content),
                scope=scopes[item.content.scope],
                status=item.status,
                pinned=item.pinned,
                review_reason=item.review_reason,
                replaces=item.replaces,
                uid=item.past.uid or new_id(),
                created_at=item.past.created_at or timezone.now(),
                created_by=actor,
            )
            for item in items
        )
        _link(memories, about)
        Revision.objects.bulk_create(
            Revision(memory=memory, **revision)
            for memory, item in zip(memories, items, strict=True)
            for revision in item.past.revisions
        )
        Revision.objects.bulk_create(
            Revision(memory=memory, action=action, actor=actor, state=_state(memory, names))
            for memory, names in zip(memories, about, strict=True)
        )
        indexing.enter([memory for memory in memories if memory.status == Status.ACTIVE])
        jobs.enqueue(UPKEEP, "", at=timezone.now() + UPKEEP_EVERY)
        _audit_curation(actor, action, memories)
    return memories


def cite(memory: Memory, session: Session, events: Iterable[Event]) -> None:
    _add_sources(memory, ((session.pk, event.seq, event.event_id) for event in events))


def relate(memory: Memory, *, replaces: str | None, superseded_by: str | None) -> None:
    """Complete an import: link the memory to those of its scope that have these uids."""
    others = Memory.objects.filter(scope=memory.scope).exclude(pk=memory.pk)
    Memory.objects.filter(pk=memory.pk).update(
        replaces=others.filter(uid=replaces or "").first(),
        superseded_by=others.filter(uid=superseded_by or "").first(),
    )


def revise(memory: Memory, *, actor: str, action: str = "edited", **changes: Any) -> Memory:
    """Change any of the fields of `Content`."""
    with _changing(memory, actor, action) as current:
        fields = content_of(current)
        # What the old text named is found again in the new one, if it is still there.
        fields["entities"] = set(fields["entities"]).difference(named_in(current.text))
        content = Content.checked(**fields | changes)
        if content.scope != current.scope.name:
            current.scope, current.replaces = _scope(content.scope), None
        for column, value in _columns(content).items():
            setattr(current, column, value)
        current.entities.clear()
        _link([current], [content.about])
    return current


def set_pinned(memory: Memory, pinned: bool, *, actor: str) -> Memory:
    with _changing(memory, actor, "pinned" if pinned else "unpinned") as current:
        if pinned:
            _require(current, "pinned", Status.ACTIVE)
        current.pinned = pinned
    return current


def approve(memory: Memory, *, actor: str) -> Memory:
    with writing():
        with _changing(memory, actor, "approved") as current:
            _require(current, "approved", Status.PROPOSED)
            current.status = Status.ACTIVE
            old = _latest_version(current.replaces)
            if old and (old == current or old.scope != current.scope):
                old = None
            current.pinned = current.pinned or bool(old and old.pinned)
        if old:
            supersede(old, by=current, actor=actor)
    return current


def supersede(memory: Memory, *, by: Memory, actor: str, action: str = "superseded by") -> Memory:
    with _changing(memory, actor, f"{action} memory {by.pk}") as current:
        _require(current, "superseded", Status.ACTIVE, Status.PROPOSED)
        if current.scope != by.scope:
            raise Invalid("A memory can only be superseded within its scope.", code="scopes_differ")
        current.status, current.superseded_by = Status.SUPERSEDED, by
    return current


def retract(memory: Memory, *, actor: str) -> Memory:
    """Withdraw a memory, or reject a proposal."""
    with _changing(memory, actor, "retracted") as current:
        current.status = Status.RETRACTED
    return current


def expire(memory: Memory, *, actor: str, why: str) -> Memory:
    with _changing(memory, actor, f"expired: {why}") as current:
        _require(current, "expired", Status.ACTIVE, Status.PROPOSED)
        current.status = Status.SUPERSEDED
    return current


def restore(memory: Memory, *, actor: str) -> Memory:
    """Make it active again. Whatever superseded it stays, since both may be true."""
    with _changing(memory, actor, "restored") as current:
        _require(current, "restored", Status.SUPERSEDED, Status.RETRACTED)
        current.status, current.superseded_by = Status.ACTIVE, None
        if current.valid_until and current.valid_until <= timezone.now():
            current.valid_until = None
    return current


def merge(memories: Sequence[Memory], text: str, *, actor: str) -> Memory:
    """Make one new memory of several, which it supersedes."""
    with writing():
        parts = [find_memory(pk) for pk in sorted({memory.pk for memory in memories})]
        if len(parts) < 2:
            raise Invalid("Choose at least two memories to merge.")
        if len({part.scope_id for part in parts}) > 1:
            raise Invalid(
                "Memories of different scopes cannot be merged. Change a scope first.",
                code="scopes_differ",
            )
        names = sorted({name for part in parts for name in content_of(part)["entities"]})
        starts = [part.valid_from for part in parts if part.valid_from]
        ends = [part.valid_until for part in parts if part.valid_until]
        content = Content.checked(
            text=text,
            scope=parts[0].scope.name,
            kind=parts[0].kind,
            entities=names[:MAX_ENTITIES],
            importance=max(part.importance for part in parts),
            valid_from=min(starts) if len(starts) == len(parts) else None,
            valid_until=max(ends) if len(ends) == len(parts) else None,
        )
        pinned = any(part.pinned for part in parts)
        [whole] = add([New(content, pinned=pinned)], actor=actor, action="merged")
        for part in parts:
            _add_sources(whole, part.sources.values_list("session_id", "seq", "event_id"))
            supersede(part, by=whole, actor=actor, action="merged into")
    return whole


@contextmanager
def _changing(memory: Memory, actor: str, action: str) -> Iterator[Memory]:
    """Yield the memory as it is now. If the caller alters it, save it and see to what follows."""
    with writing():
        before, current = find_memory(memory.pk), find_memory(memory.pk)
        old = _state(before, content_of(before)["entities"])
        yield current
        new = _state(current, content_of(current)["entities"])
        if new == old:
            return
        current.updated_at = timezone.now()
        current.save()
        Revision.objects.create(memory=current, action=action, actor=actor, state=new)

        if any(new[key] != old[key] for key in ("text", "scope", "status", "entities")):
            if before.status == Status.ACTIVE:
                indexing.leave(before)
            if current.status == Status.ACTIVE:
                indexing.enter([current])
        if current.sightings.filter(withdrawn_at=None).exists():
            jobs.enqueue(TELL_HOLDERS, current.pk)
        _audit_curation(actor, action, [current])


def _audit_curation(actor: str, action: str, memories: Sequence[Memory]) -> None:
    """Audit a person's change. What models and upkeep do is routine, and only in the revisions."""
    if memories and actor != CONSOLE and not actor.startswith("agent:"):
        first, last = memories[0].pk, memories[-1].pk
        subject = f"memory {first}" if first == last else f"memories {first} to {last}"
        audit(actor, f"memory.{action.split()[0]}", subject)


def _require(memory: Memory, verb: str, *statuses: Status) -> None:
    if memory.status not in statuses:
        raise Conflict(
            f"{memory} is {memory.status}, so it cannot be {verb}.", code="wrong_memory_status"
        )


def _latest_version(memory: Memory | None) -> Memory | None:
    """The active memory that stands for this one, which may have been superseded meanwhile."""
    seen = set()
    while memory and memory.status == Status.SUPERSEDED and memory not in seen:
        seen.add(memory)
        memory = memory.superseded_by
    return memory if memory and memory.status == Status.ACTIVE else None


def _scope(name: str) -> Scope:
    return Scope.objects.get_or_create(name=name)[0]


def _columns(content: Content) -> dict[str, Any]:
    names = ("text", "kind", "importance", "valid_from", "valid_until")
    return {name: getattr(content, name) for name in names} | {
        "fingerprint": fingerprint(content.text)
    }


def _state(memory: Memory, entities: list[str]) -> dict[str, Any]:
    names = ("text", "kind", "status", "importance", "pinned", "valid_from", "valid_until")
    state = {name: to_jsonable_python(getattr(memory, name)) for name in names}
    return state | {"scope": memory.scope.name, "entities": entities}


def _link(memories: Sequence[Memory], about: Sequence[Sequence[str]]) -> None:
    names = {name for each in about for name in each}
    Entity.objects.bulk_create((Entity(name=name) for name in names), ignore_conflicts=True)
    entities = Entity.objects.in_bulk(list(names), field_name="name")
    mention = Memory.entities.through
    mention.objects.bulk_create(
        mention(memory_id=memory.pk, entity_id=entities[name].pk)
        for memory, each in zip(memories, about, strict=True)
        for name in each
    )


def _add_sources(memory: Memory, places: Iterable[tuple[int, int, str]]) -> None:
    rows = [
        Source(memory=memory, session_id=session_id, seq=seq, event_id=event_id)
        for session_id, seq, event_id in places
    ]
    Source.objects.bulk_create(rows, ignore_conflicts=True)
