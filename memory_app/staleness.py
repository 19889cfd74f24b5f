"""Tells whether a memory is still as a page showed it, so that no action lands on unseen words.

A page carries one number, `as_of`: the newest revision of any memory when it was drawn. Revisions
are written under the store's lock, so whatever changed afterwards has a higher one.
"""

from collections.abc import Collection, Mapping
from typing import Any

from django.db.models import Max

from memory_app.models import Memory, Revision
from sessions_app.errors import Conflict


def newest_revision() -> int:
    """The `as_of` for a page. Read it before the memories that the page shows."""
    return Revision.objects.aggregate(newest=Max("pk"))["newest"] or 0


def version_of(memory: Memory) -> int:
    """The `as_of` for one memory."""
    return memory.revisions.aggregate(newest=Max("pk"))["newest"] or 0


def state_at(memory: Memory, as_of: int) -> dict[str, Any]:
    """The memory's fields as they were then. Empty if it did not exist."""
    revision = memory.revisions.filter(pk__lte=as_of).last()
    return revision.state if revision else {}


def changed_since(memory: Memory, as_of: int) -> dict[str, Any]:
    """The fields that differ from what they were then, with their present values."""
    then, now = state_at(memory, as_of), memory.revisions.latest("pk").state
    return {name: value for name, value in now.items() if name not in then or then[name] != value}


def require_as_seen(memory: Memory, as_of: int, *, apart_from: Collection[str] = ()) -> None:
    # Entities follow the text, and say nothing to a model.
    if unseen := changed_since(memory, as_of).keys() - {"entities", *apart_from}:
        raise stale(memory, unseen)


def require_no_clash(memory: Memory, as_of: int, wanted: Mapping[str, Any]) -> None:
    """Refuse if someone else has since given one of the `wanted` fields another value."""
    theirs = changed_since(memory, as_of)
    if clashes := [name for name in wanted if name in theirs and theirs[name] != wanted[name]]:
        raise stale(memory, clashes)


def stale(memory: Memory, fields: Collection[str]) -> Conflict:
    latest = memory.revisions.latest("pk")
    names = ", ".join(sorted(name.replace("valid_", "holds ") for name in fields))
    return Conflict(
        f"{memory} was {latest.action} by {latest.actor.removeprefix('user:')} after you "
        f"read it ({names}).",
        code="memory_changed",
    )
