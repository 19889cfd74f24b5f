"""Works out all that a redaction would erase, and what it would leave for review. It only reads."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import sha256
from itertools import chain

from django.utils import timezone

from harness_site.models import extent_of
from harness_site.redaction.copies import triggers_from, with_copies
from harness_site.redaction.leads import MAX_LEADS, Lead, leads_about, leads_from
from harness_site.redaction.marks import Marks
from harness_site.redaction.memories import quotes_of, revisions_copied_from, split_by_age
from harness_site.redaction.places import BATCH, Place, events_in
from memory_app.models import Memory, Revision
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
    revisions: dict[int, int] = field(default_factory=dict)
    """Earlier wordings to erase, each with its memory, which stays."""
    matches: list[Lead] = field(default_factory=list)
    """What holds a marked word."""
    made_at: datetime = field(default_factory=timezone.now, compare=False)

    @property
    def digest(self) -> str:
        """Stands for its sessions and memories, so that a form can say which were confirmed."""
        ids = [[session.pk for session in self.sessions], sorted(self.memories)]
        return sha256(str(ids).encode()).hexdigest()

    @property
    def extent(self) -> str:
        return extent_of(*map(len, (self.sessions, self.events, self.memories, self.revisions)))

    @property
    def has_work(self) -> bool:
        """Whether any of it has yet to be erased."""
        left = (not e.redacted for _, events in events_in(self.events) for e in events)
        return bool(self.sessions or self.memories or self.revisions) or any(left)


def plan_redaction(
    events: Collection[tuple[str, int]],
    memories: Collection[int] = (),
    *,
    words: Collection[str] = (),
    seen_at: datetime | None = None,
) -> Plan:
    """Plan the erasure of events, of memories, and of all that holds one of the secret `words`.

    An event is a session's name and a `seq`. Matches that came after `seen_at` are left for review.
    """
    marks = Marks(words)
    if not (events or memories or marks):
        raise Invalid("Name at least one event, memory or secret word to redact.")
    if len(events) + len(memories) > MAX_TARGETS:
        raise TooLarge(f"One redaction may name at most {MAX_TARGETS} events and memories.")
    sessions = {name: find_session(name) for name in {name for name, _ in events}}
    named = {Place(sessions[name].pk, get_event(sessions[name], seq).seq) for name, seq in events}
    ids = {find_memory(pk).pk for pk in memories}

    holding, worded = marks.events(), marks.revisions()
    late = []
    if seen_at:
        unseen = {place for place, time in holding.items() if time > seen_at.timestamp() * 1e9}
        newer = {r.memory_id for r in worded} - {r.memory_id for r in worded if r.at <= seen_at}
        late = _leads("It holds a marked word, and came after you looked.", unseen, newer)
        holding = {place: time for place, time in holding.items() if place not in unseen}
        worded = [revision for revision in worded if revision.memory_id not in newer]
    plan = _with_all_copies(named | holding.keys(), ids, worded)
    left = (
        lead
        for lead in chain(late, leads_from(plan.events, plan.memories, guess=not marks))
        if lead.memory not in plan.memories and (lead.session_id, lead.seq) not in plan.events
    )
    matches = _leads("", holding, {revision.memory_id for revision in worded})
    return replace(plan, leads=_first(left), matches=matches)


def plan_again(events: Iterable[Place], memories: Iterable[int], revisions: Iterable[int]) -> Plan:
    """Plan an earlier redaction once more, for as much of it as a restored database has."""
    heads = dict(Session.objects.values_list("pk", "last_seq"))
    return _with_all_copies(
        {place for place in events if place.seq <= heads.get(place.session_id, 0)},
        set(Memory.objects.in_bulk(list(memories))),
        Revision.objects.in_bulk(list(revisions)).values(),
    )


def _with_all_copies(named: set[Place], ids: set[int], worded: Iterable[Revision]) -> Plan:
    places = with_copies(named)
    whole, earlier = split_by_age({*worded, *revisions_copied_from(places)})
    ids = ids | whole
    earlier = {pk: memory for pk, memory in earlier.items() if memory not in ids}
    places |= with_copies(quotes_of(ids.union(earlier.values())))
    return Plan(places, ids, [], revisions=earlier)


def _leads(why: str, places: Iterable[Place], memories: Iterable[int]) -> list[Lead]:
    of_memories = [Lead(why, memory=pk) for pk in sorted(memories)]
    return of_memories + [Lead(why, 0, *place) for place in sorted(places)]


def plan_forgetting(scope: str) -> Plan:
    """Plan the erasure of a user's memories and sessions, forks and imported copies included."""
    if not (scope.startswith("user:") and is_scope(scope)):
        raise Invalid("Name the end user as user:ID, where ID is the `user` of their sessions.")
    sessions = list(Session.objects.filter(user=scope.removeprefix("user:")).order_by("pk"))
    ids = list(Memory.objects.filter(scope__name=scope).values_list("pk", flat=True))
    # A memory that was moved into the scope has been quoted in other sessions.
    batches = (ids[start : start + BATCH] for start in range(0, len(ids), BATCH))
    quotes = (place for batch in batches for place in quotes_of(batch, apart_from=sessions))
    copies = with_copies(quotes) | with_copies(triggers_from(sessions))
    return Plan(copies, set(ids), _first(leads_about(scope, sessions)), sessions, scope)


def _first(leads: Iterable[Lead]) -> list[Lead]:
    kept: dict[tuple[int, int, int], Lead] = {}
    for lead in leads:
        kept.setdefault((lead.memory, lead.session_id, lead.seq), lead)
        if len(kept) > MAX_LEADS:
            break
    return list(kept.values())
