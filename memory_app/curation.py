"""What a curator can do to a memory in one word, on a page or by the API."""

from collections.abc import Callable, Collection
from functools import partial

from memory_app import store
from memory_app.models import Memory, Status
from memory_app.staleness import require_as_seen
from sessions_app.errors import NotFound

MAX_AT_ONCE = 500

VERBS: dict[str, tuple[Callable[..., Memory], str]] = {
    "approve": (store.approve, "Approved"),
    "retract": (store.retract, "Retracted"),
    "restore": (store.restore, "Restored"),
    "pin": (partial(store.set_pinned, pinned=True), "Pinned"),
    "unpin": (partial(store.set_pinned, pinned=False), "Unpinned"),
}
"""Each with its change, and the word that reports it."""

_ENDS: dict[str, tuple[str, object]] = {
    "approve": ("status", Status.ACTIVE),
    "retract": ("status", Status.RETRACTED),
    "restore": ("status", Status.ACTIVE),
    "pin": ("pinned", True),
    "unpin": ("pinned", False),
}
"""The field that each verb sets, and to what."""


def apply_verb(verb: str, memory: Memory, *, actor: str, as_of: int) -> bool:
    """Do it to the memory as it was seen, or refuse. Return False if it was done already."""
    with store.writing():
        require_fit(verb, memory, as_of)
        if _is_done(verb, memory):
            return False
        VERBS[verb][0](memory, actor=actor)
    return True


def require_fit(verb: str, memory: Memory, as_of: int, *, edited: Collection[str] = ()) -> None:
    """Refuse if the memory changed unseen, other than by this verb or in the `edited` fields."""
    if verb not in VERBS:
        raise NotFound("There is no such action.")
    moot = ("status", "pinned") if _is_done(verb, memory) else ()
    require_as_seen(memory, as_of, apart_from=(*edited, *moot))


def _is_done(verb: str, memory: Memory) -> bool:
    field, value = _ENDS[verb]
    return bool(getattr(store.find_memory(memory.pk), field) == value)
