"""Finds pairs of memories that may repeat or contradict each other, and settles them."""

from dataclasses import dataclass
from typing import Literal

from django.utils import timezone

from memory_app import store
from memory_app.content import substance
from memory_app.learning.grounding import adds_nothing
from memory_app.models import DistinctPair, Memory, Status
from memory_app.resemblance import sharing_meaning, sharing_words
from memory_app.staleness import require_as_seen
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.audit import audit

LOOKED_AT = 100
"""How many memories one page compares with all that came before them."""
MAX_PAIRS = 25
OVERLAP = 0.5

Keep = Literal["older", "newer", "both"]


@dataclass(frozen=True)
class Pair:
    older: Memory
    newer: Memory

    @property
    def is_repeat(self) -> bool:
        """Whether one says all that the other does. If not, they may contradict each other."""
        old, new = self.older.text, self.newer.text
        return adds_nothing(old, new) or adds_nothing(new, old)


def find_pairs(before: int | None = None) -> tuple[list[Pair], int | None]:
    """Return pairs among the newest memories below an id, and the id from which to go on."""
    valid = Memory.objects.holding(timezone.now()).select_related("scope").order_by("-pk")
    page = list((valid.filter(pk__lt=before) if before else valid)[: LOOKED_AT + 1])
    pairs: list[Pair] = []
    for place, newer in enumerate(page):
        if place == LOOKED_AT or len(pairs) >= MAX_PAIRS:
            return pairs, newer.pk + 1
        alike = set(sharing_meaning(newer))
        keys = {*alike, *sharing_words(newer.text, newer.scope.name)}
        for older in valid.filter(pk__in=keys, pk__lt=newer.pk, scope=newer.scope):
            if (older.pk in alike or _overlap(older, newer)) and not _are_distinct(older, newer):
                pairs.append(Pair(older, newer))
    return pairs, None


def settle_pair(older: int, newer: int, keep: Keep, *, actor: str, as_of: int) -> Pair:
    """Supersede one by the other, or keep both and show them no more."""
    with store.writing():
        pair = Pair(store.find_memory(older), store.find_memory(newer))
        if older >= newer:
            raise Invalid("Name two memories, the older first.")
        for memory in (pair.older, pair.newer):
            require_as_seen(memory, as_of)
            if memory.status != Status.ACTIVE:
                raise Conflict(f"{memory} is {memory.status}.", code="wrong_memory_status")
        if keep == "both":
            now = {"created_at": timezone.now()}
            DistinctPair.objects.update_or_create(now, older=pair.older, newer=pair.newer)
            audit(actor, "memory.distinct", f"memories {older} and {newer}")
            return pair
        kept, dropped = (pair.older, pair.newer)[:: 1 if keep == "older" else -1]
        if dropped.pinned:
            store.set_pinned(kept, True, actor=actor)
        store.supersede(dropped, by=kept, actor=actor)
    return pair


def _overlap(one: Memory, other: Memory) -> bool:
    first, second = substance(one.text), substance(other.text)
    return len(first & second) >= max(1, OVERLAP * len(first | second))


def _are_distinct(older: Memory, newer: Memory) -> bool:
    changed = max(older.updated_at, newer.updated_at)
    return DistinctPair.objects.filter(older=older, newer=newer, created_at__gte=changed).exists()
