"""Deletes memories for good, history and all. Only a redaction does this."""

from collections.abc import Sequence

from memory_app.models import (
    Cursor,
    Entity,
    Memory,
    Revision,
    Scope,
    Sighting,
    Source,
    Status,
    Vector,
)
from memory_app.retrieval import indexing
from memory_app.store import writing
from sessions_app.log.event import Event, new_id
from sessions_app.log.payloads import ToolResult
from sessions_app.log.read import events_by_id
from sessions_app.log.registry import REDACTED
from sessions_app.models import Session

BATCH = 200


def erase_memories(ids: Sequence[int]) -> None:
    for start in range(0, len(ids), BATCH):
        with writing():
            _erase(ids[start : start + BATCH])


def erase_revisions(ids: Sequence[int]) -> None:
    """Blank earlier wordings of memories that stay. Who changed what, and when, is kept."""
    for start in range(0, len(ids), BATCH):
        with writing():
            for revision in Revision.objects.filter(pk__in=ids[start : start + BATCH]):
                # A sighting keeps the words, and a notice of withdrawal would quote them.
                said = revision.state.get("text", "")
                Sighting.objects.filter(memory=revision.memory_id, text=said).delete()
                revision.state |= {"text": REDACTED, "entities": []}
                revision.save()
            Entity.objects.filter(memories=None).delete()


def end_sightings(session: Session, erased: Sequence[Event], at: int) -> None:
    """Note that these events show no memory from event `at` on, so that it is recalled again."""
    # What the `recall` tool shows is noted at its call.
    calls = [e.caused_by for e in erased if e.caused_by and e.event_type == ToolResult.event_type]
    seqs = [event.seq for event in (*erased, *events_by_id(session, calls).values())]
    Sighting.objects.filter(session=session, seq__in=seqs, erased_at=None).update(erased_at=at)


def erase_scope(name: str) -> None:
    """Delete a scope's memories, and then the scope, whose name may identify a user."""
    erase_memories(list(Memory.objects.filter(scope__name=name).values_list("pk", flat=True)))
    with writing():
        _erase(list(Memory.objects.filter(scope__name=name).values_list("pk", flat=True)))
        Vector.objects.filter(scope__name=name).delete()
        Scope.objects.filter(name=name).delete()
        Cursor.objects.filter(scope=name).update(scope="")


def _erase(ids: Sequence[int]) -> None:
    memories = Memory.objects.filter(pk__in=ids)
    for memory in memories.filter(status=Status.ACTIVE).select_related("scope"):
        indexing.leave(memory)
    # No empty row stays to tell other processes, so they must read these scopes' vectors afresh.
    for scope_id in set(Vector.objects.filter(memory__in=ids).values_list("scope", flat=True)):
        Scope.objects.filter(pk=scope_id).update(uid=new_id())

    for rows in (Vector.objects, Revision.objects, Source.objects, Sighting.objects):
        rows.filter(memory__in=ids).delete()
    Memory.objects.filter(replaces__in=ids).update(replaces=None)
    Memory.objects.filter(superseded_by__in=ids).update(superseded_by=None)
    memories.delete()
    # An earlier wording may have named an entity that nothing has named since.
    Entity.objects.filter(memories=None).delete()
