"""The names of scopes, and which of them a session or a principal may read and write."""

from django.db.models import Q, QuerySet
from django.db.models.functions import Left
from django.db.models.lookups import Exact

from memory_app.models import Memory, Status
from sessions_app.access.policy import Principal
from sessions_app.errors import Forbidden, Invalid, NotFound
from sessions_app.masking.mask import mask_value
from sessions_app.models import Session

SHARED = "shared"
_LONGEST_OWNER = {"agent": 64, "user": 128}


def is_scope(name: str) -> bool:
    kind, _, owner = name.partition(":")
    fits = 0 < len(owner) <= _LONGEST_OWNER.get(kind, 0) and owner.isprintable()
    # A name is stored in the clear, so it must not be a secret.
    return name == SHARED or (fits and mask_value({"user_id": owner}) == {"user_id": owner})


def checked_scope(name: str) -> str:
    if not is_scope(name):
        raise Invalid(f"A scope is shared, agent:NAME or user:ID, not {name[:140]!r}.")
    return name


def scopes_of(session: Session) -> list[str]:
    """The scopes that the session reads, narrowest first."""
    owners = {"user": session.user, "agent": session.agent}
    return [*(f"{kind}:{owner}" for kind, owner in owners.items() if owner), SHARED]


def own_scope(session: Session) -> str:
    return scopes_of(session)[0]


def reaches(principal: Principal, scope: str) -> bool:
    if not principal.is_confined or scope in (SHARED, f"agent:{principal.agent}"):
        return True
    return any(
        scope.startswith(named[:-1]) if named.endswith("*") else scope == named
        for named in principal.scopes
    )


def require_reach(principal: Principal, scope: str) -> None:
    if not reaches(principal, scope):
        raise Forbidden(
            f"The scope {scope} is out of reach for {principal.actor}.", code="scope_out_of_reach"
        )


def require_recall(principal: Principal) -> None:
    """Refuse a principal who may not read recalled memories, since memories repeat events."""
    principal.require_reading("Memory", "MEMORIES_RECALLED")


def may_see(principal: Principal, memory: Memory) -> bool:
    """Whether the principal may read a memory. A confined one sees only active ones and its own.

    What waits for review, or failed it, may be another agent's or another user's words.
    """
    released = memory.status == Status.ACTIVE or memory.created_by == principal.actor
    return reaches(principal, memory.scope.name) and (released or not principal.is_confined)


def seen_by(principal: Principal) -> QuerySet[Memory]:
    """Select the memories for which `may_see` holds."""
    if not principal.is_confined:
        return Memory.objects.all()
    reach = Q(scope__name__in=[SHARED, f"agent:{principal.agent}", *principal.scopes])
    for prefix in (named[:-1] for named in principal.scopes if named.endswith("*")):
        # On SQLite, `startswith` would ignore case.
        reach |= Q(Exact(Left("scope__name", len(prefix)), prefix)) if prefix else Q(pk__gt=0)
    return Memory.objects.filter(reach, Q(status=Status.ACTIVE) | Q(created_by=principal.actor))


def require_own(principal: Principal, memory: Memory) -> None:
    """Refuse a confined token a change to what is out of its reach, or is an admin's to decide."""
    if not principal.is_confined:
        return
    is_retracted = memory.status == Status.RETRACTED and reaches(principal, memory.scope.name)
    if not (may_see(principal, memory) or (is_retracted and _retracted_by(principal, memory))):
        raise NotFound(f"There is no memory {memory.pk}.")
    if memory.pinned or (memory.scope.name == SHARED and memory.status == Status.ACTIVE):
        why = "pinned" if memory.pinned else "shared"
        raise Forbidden(f"{memory} is {why}, so only an admin retracts it.", code="token_confined")


def _retracted_by(principal: Principal, memory: Memory) -> bool:
    return memory.revisions.filter(action="retracted", actor=principal.actor).exists()


def status_when_written(principal: Principal, scope: str) -> Status:
    """The status of a principal's new memory. What a confined one shares must be reviewed."""
    require_reach(principal, scope)
    return Status.PROPOSED if principal.is_confined and scope == SHARED else Status.ACTIVE
