"""Works out all that a redaction would erase, and what it would leave for review. It only reads."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from harness_site.models import extent_of
from harness_site.redaction.copies import with_copies
from harness_site.redaction.leads import MAX_LEADS, Lead, leads_about, leads_from
from harness_site.redaction.memories import memories_copied_from, quotes_of
from harness_site.redaction.places import BATCH, Place
from memory_app.models import Memory
from memory_app.scopes import is_scope
from memory_app.store import find_memory
from sessions_app.errors import Invalid, TooLarge
from sessions_app.log.read import find_session, get_event
from sessions_app.models import Session

MAX_TARGETS = 500


@dataclass(frozen=True)
class Plan:
    events: set[Place]
    memories: set[int]
    leads: list[Lead]
    """One more than `MAX_LEADS`, if there are more."""
    sessions: list[Session] = field(default_factory=list)
    scope: str = ""

    @property
    def extent(self) -> str:
        return extent_of(len(self.sessions), len(self.events), len(self.memories))


def plan_redaction(events: Collection[tuple[str, int]], memories: Collection[int] = ()) -> Plan:
    """Plan the erasure of memories and of events, each a session's name and a `seq`."""
    if not events and not memories:
        raise Invalid("Name at least one event or memory to redact.")
    if len(events) + len(memories) > MAX_TARGETS:
        raise TooLarge(f"One redaction may name at most {MAX_TARGETS} events and memories.")
    sessions = {name: find_session(name) for name in {name for name, _ in events}}
    named = {Place(sessions[name].pk, get_event(sessions[name], seq).seq) for name, seq in events}
    ids = {find_memory(pk).pk for pk in memories}

    places = with_copies(named)
    ids |= memories_copied_from(places)
    places |= with_copies(quotes_of(ids))
    return Plan(places, ids, _first(leads_from(places, ids)))


def plan_forgetting(scope: str) -> Plan:
    """Plan the erasure of a user's memories and sessions, forks and imported copies included."""
    if not (scope.startswith("user:") and is_scope(scope)):
        raise Invalid("Name the end user as user:ID, where ID is the `user` of their sessions.")
    sessions = list(Session.objects.filter(user=scope.removeprefix("user:")).order_by("pk"))
    ids = list(Memory.objects.filter(scope__name=scope).values_list("pk", flat=True))
    # A memory that was moved into the scope has been quoted in other sessions.
    batches = (ids[start : start + BATCH] for start in range(0, len(ids), BATCH))
    quotes = (place for batch in batches for place in quotes_of(batch, apart_from=sessions))
    return Plan(
        with_copies(quotes), set(ids), _first(leads_about(scope, sessions)), sessions, scope
    )


def _first(leads: Iterable[Lead]) -> list[Lead]:
    kept: dict[tuple[int, int, int], Lead] = {}
    for lead in leads:
        kept.setdefault((lead.memory, lead.session_id, lead.seq), lead)
        if len(kept) > MAX_LEADS:
            break
    return list(kept.values())
