"""Adding teammates, and changing what they may do."""

from collections.abc import Collection, Mapping
from typing import Any

from allauth.mfa.models import Authenticator
from django.db import IntegrityError, transaction

from sessions_app.access.edits import require_as_seen
from sessions_app.access.groups import check_name, group_names, groups_for, require_distinct
from sessions_app.errors import Conflict, NotFound
from sessions_app.log.audit import audit
from sessions_app.models import Role, SignInLink, User


def find_user(name: str) -> User:
    user = User.objects.filter(username=name).first() if name.isprintable() else None
    if user is None:
        raise NotFound(f"There is no user {name[:64]!r}.")
    return user


def add_user(name: str, role: Role, groups: Collection[str] = (), *, actor: str) -> User:
    check_name(name)
    try:
        with transaction.atomic():
            user = User.objects.create_user(name, role=role)
            user.groups.set(groups_for(role, groups))
            audit(actor, "user.added", name, role=role.value, groups=group_names(user))
            require_distinct(name, User.objects.all(), "username")
    except IntegrityError:
        raise Conflict(
            f"There is a user {name} already. Their page gives a new link.", code="name_taken"
        ) from None
    return user


def change_user(
    name: str,
    *,
    actor: str,
    role: Role | None = None,
    groups: Collection[str] | None = None,
    active: bool | None = None,
    seen: Mapping[str, Any] | None = None,
) -> None:
    """Change the rights that are given. A user is never deleted, because the log names them.

    `seen` holds the values that the caller believes it is replacing.
    """
    with transaction.atomic():
        # Locked, or two admins could each demote the other.
        admins = User.objects.filter(role=Role.ADMIN, is_active=True)
        admin_ids = {admin.pk for admin in admins.select_for_update().order_by("pk")}
        user = User.objects.select_for_update().get(pk=find_user(name).pk)
        before = rights_of(user)
        wanted = {"role": role, "groups": sorted(groups or ()), "active": active}
        require_as_seen(name, seen=seen or {}, now=before, wanted=wanted)

        user.role = role or user.role
        user.is_active = user.is_active if active is None else active
        if admin_ids == {user.pk} and not (user.is_active and user.role == Role.ADMIN):
            raise Conflict(
                f"{name} is the last admin. Make someone else an admin first.", code="last_admin"
            )
        user.groups.set(groups_for(Role(user.role), before["groups"] if groups is None else groups))
        if not user.is_active:
            _sign_out_everywhere(user)
        user.save()

        changed = {key: now for key, now in rights_of(user).items() if now != before[key]}
        if changed:
            audit(actor, "user.changed", name, **changed, was={key: before[key] for key in changed})


def rights_of(user: User) -> dict[str, Any]:
    return {"role": str(user.role), "groups": group_names(user), "active": user.is_active}


def _sign_out_everywhere(user: User) -> None:
    """End the user's sign-ins, links, password and passkeys. Reactivating revives none."""
    user.set_unusable_password()  # Django ties each sign-in to this value, which is random.
    SignInLink.objects.filter(user=user).delete()
    Authenticator.objects.filter(user=user).delete()
