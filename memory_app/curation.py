"""What a curator can do to a memory in one word, on a page or by the API."""

from collections.abc import Callable
from functools import partial

from memory_app import store
from memory_app.models import Memory

MAX_AT_ONCE = 500

VERBS: dict[str, tuple[Callable[..., Memory], str]] = {
    "approve": (store.approve, "Approved"),
    "retract": (store.retract, "Retracted"),
    "restore": (store.restore, "Restored"),
    "pin": (partial(store.set_pinned, pinned=True), "Pinned"),
    "unpin": (partial(store.set_pinned, pinned=False), "Unpinned"),
}
"""Each with its change, and the word that reports it."""
