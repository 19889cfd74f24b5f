"""Django's groups, each of which lets its members read some types of event."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.db.models import QuerySet

from sessions_app.access.edits import require_as_seen
from sessions_app.access.event_types import check_types, needed_for
from sessions_app.db.prepared import prepared
from sessions_app.errors import Conflict, Invalid, NotFound
from sessions_app.log.audit import audit
from sessions_app.models import EventRow, Role, Token, User

_READ = "read_"
"""A permission's codename is this and an event type."""


def save_group(
    name: str, event_types: Collection[str], *, actor: str, seen: Mapping[str, Any] | None = None
) -> Group:
    """Create the group, or replace what it reads. `seen` has the `types` that the caller saw."""
    check_name(name)
    check_types(event_types)
    with transaction.atomic():
        group, created = Group.objects.select_for_update().get_or_create(name=name)
        now, wanted = ({"types": sorted(each)} for each in (types_of(group), event_types))
        require_as_seen(name, seen=seen or {}, now=now, wanted=wanted)
        if created or types_of(group) != set(event_types):
            group.permissions.set([_permission(each) for each in event_types])
            action = "group.added" if created else "group.changed"
            audit(actor, action, name, reads=sorted(set(event_types)))
        if created:
            require_distinct(name, Group.objects.all(), "name")
    return group


def remove_group(name: str, *, actor: str) -> None:
    """Remove a group. It must be empty, since whoever is left in no group reads everything."""
    with transaction.atomic():
        [group] = find_groups([name])
        if members := members_of(group):
            raise Conflict(
                f"The group {name} still restricts {', '.join(members[:10])}. "
                "Take its people out and revoke its tokens first.",
                code="group_in_use",
            )
        group.delete()
        audit(actor, "group.removed", name)


def find_groups(names: Collection[str]) -> list[Group]:
    """Find the groups and lock them, so that none is removed while it gains a member."""
    for name in names:
        check_name(name)
    groups = list(Group.objects.select_for_update().filter(name__in=names).order_by("name"))
    if missing := set(names) - {group.name for group in groups}:
        raise NotFound(f"There is no group {min(missing)}. `harness group set` makes one.")
    return groups


def groups_for(role: Role, names: Collection[str]) -> list[Group]:
    if names and role == Role.ADMIN:
        raise Invalid("An admin reads everything, and so cannot be in a group.")
    return find_groups(names)


def group_names(holder: User | Token) -> list[str]:
    return sorted(group.name for group in holder.groups.all())


def members_of(group: Group) -> list[str]:
    people = User.objects.filter(groups=group).order_by("username")
    tokens = Token.objects.filter(groups=group, revoked_at=None).order_by("name")
    return [*(user.username for user in people), *(f"token {token}" for token in tokens)]


def types_of(group: Group) -> frozenset[str]:
    return _types(group.permissions.values_list("codename", flat=True))


def granted_to(holder: User | Token) -> frozenset[str] | None:
    """All that their groups read, or None if no group restricts them."""
    if holder.role == Role.ADMIN:
        return None
    codenames = _codenames_of("tokens" if isinstance(holder, Token) else "user")(holder.pk)
    return _types(codenames) if codenames else None


@cache
def _codenames_of(relation: str) -> "prepared[[int], Any]":
    # A group that reads nothing still gives a row.
    codenames = Group.objects.values_list("permissions__codename", flat=True)
    return prepared(lambda pk: codenames.filter(**{relation: pk}))


def shortfalls(group: Group) -> list[str]:
    """Say which types the group names to no effect, in one sentence for each cause."""
    granted = types_of(group)
    hidden: dict[str, list[str]] = {}
    for name in sorted(granted):
        if missing := needed_for(name) - granted:
            hidden.setdefault(", ".join(sorted(missing)), []).append(name)
    return [
        f"Without {missing}, which they draw on, these stay hidden: {', '.join(names)}."
        for missing, names in hidden.items()
    ]


def check_name(name: str) -> None:
    """Refuse a name that a user, a token or a group cannot have."""
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise Invalid(f"{name[:64]!r} must have 1 to 64 letters, digits or . _ - @ characters.")


def names_like(name: str, rows: QuerySet[Any], field: str) -> list[str]:
    """Find the names that are this one but for case. SQLite could only do so for ASCII."""
    return [each for each in rows.values_list(field, flat=True) if _folded(each) == _folded(name)]


def require_distinct(name: str, rows: QuerySet[Any], field: str) -> None:
    """Refuse a new name that differs from another only by case.

    Call it after `audit`, whose lock makes the second of two rival transactions see the first.
    """
    if others := set(names_like(name, rows, field)) - {name}:
        raise Conflict(
            f"{name} differs from {min(others)} only by case. Choose another name.",
            code="name_taken",
        )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _types(codenames: Collection[str | None]) -> frozenset[str]:
    return frozenset(
        name.removeprefix(_READ) for name in codenames if name and name.startswith(_READ)
    )


def _permission(event_type: str) -> Permission:
    """The permission to read a type. It is made on first use, since any app may add a type."""
    return Permission.objects.get_or_create(
        content_type=ContentType.objects.get_for_model(EventRow),
        codename=_READ + event_type,
        defaults={"name": f"Can read {event_type} events"},
    )[0]
