"""Deletes memories for good, history and all. Only a redaction does this."""

from collections.abc import Sequence

from memory_app.models import Entity, Memory, Revision, Scope, Sighting, Source, Status, Vector
from memory_app.retrieval import indexing
from memory_app.store import writing
from sessions_app.log.event import new_id

BATCH = 200


def erase_memories(ids: Sequence[int]) -> None:
    for start in range(0, len(ids), BATCH):
        with writing():
            _erase(ids[start : start + BATCH])


def erase_scope(name: str) -> None:
    """Delete a scope's memories, and then the scope, whose name may identify a user."""
    erase_memories(list(Memory.objects.filter(scope__name=name).values_list("pk", flat=True)))
    with writing():
        _erase(list(Memory.objects.filter(scope__name=name).values_list("pk", flat=True)))
        Vector.objects.filter(scope__name=name).delete()
        Scope.objects.filter(name=name).delete()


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
