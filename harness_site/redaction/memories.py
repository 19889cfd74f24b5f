"""The ties between events and memories: which came from which, and where each was quoted."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from django.db.models import Q, QuerySet

from harness_site.redaction.places import Place, events_in, words_of
from memory_app.content import fingerprint
from memory_app.events import MemoriesPinned, MemoriesRecalled, MemoriesWritten, MemoryWithdrawn
from memory_app.models import Memory, Revision, Sighting, Source
from memory_app.scopes import SHARED
from sessions_app.log.event import Event
from sessions_app.log.payloads import ModelCall, ToolCall
from sessions_app.log.read import read_events
from sessions_app.models import Session

_QUOTING = [
    each.event_type for each in (MemoriesPinned, MemoriesRecalled, MemoriesWritten, MemoryWithdrawn)
]


def memories_tied_to(places: Iterable[Place]) -> set[int]:
    """The memories that cite the events, and those that the events quote."""
    ids: set[int] = set()
    for session, events in events_in(places):
        cited = Source.objects.filter(session=session, seq__in=[event.seq for event in events])
        ids.update(cited.values_list("memory_id", flat=True))
        ids.update(pk for event in events if event.origin != "imported" for pk in _quoted(event))
    return ids


def memories_copied_from(places: Iterable[Place]) -> set[int]:
    """The memories that say just what an event which they cite says."""
    return split_by_age(set(revisions_copied_from(places)))[0]


def revisions_copied_from(places: Iterable[Place]) -> Iterator[Revision]:
    """The wordings, past or present, that say just what an event which their memory cites says."""
    for session, events in events_in(places):
        for event in events:
            citing = Revision.objects.filter(
                memory__sources__session=session, memory__sources__seq=event.seq
            )
            said = {fingerprint(words) for words in words_of(event)} if citing else set()
            yield from (r for r in citing if fingerprint(str(r.state.get("text", ""))) in said)


def split_by_age(revisions: Collection[Revision]) -> tuple[set[int], dict[int, int]]:
    """The memories whose latest revision is among these, and the memory of each other revision."""
    present = set()
    for revision in revisions:
        latest = Revision.objects.filter(memory=revision.memory_id).latest("pk")
        if latest in revisions:
            present.add(revision.memory_id)
    return present, {r.pk: r.memory_id for r in revisions if r.memory_id not in present}


def places_around(ids: Collection[int]) -> set[Place]:
    """Where the memories came from, and where a model was shown them."""
    tables = (Source.objects, Sighting.objects)
    rows = (table.filter(memory__in=ids).values_list("session_id", "seq") for table in tables)
    return {Place(*row) for each in rows for row in each}


def quotes_of(ids: Collection[int], *, apart_from: Collection[Session] = ()) -> Iterator[Place]:
    """The events that the console wrote the memories into."""
    wanted = set(ids)
    for session in _readers(ids).exclude(pk__in=[each.pk for each in apart_from]):
        listings = read_events(session, origin="live", event_type__in=_QUOTING)
        asides = read_events(session, origin="live", event_type="MODEL_CALL", run_id=None)
        for event in chain(listings, asides):
            if not wanted.isdisjoint(_quoted(event)):
                yield Place(session.pk, event.seq)

    shown = Sighting.objects.filter(memory__in=ids).exclude(session__in=apart_from)
    for session, events in events_in(set(map(Place._make, shown.values_list("session_id", "seq")))):
        calls = [
            e.event_id for e in events if isinstance(e.body, ToolCall) and e.body.name == "recall"
        ]
        results = read_events(session, events[0].seq, event_type="TOOL_RESULT", caused_by__in=calls)
        yield from (Place(session.pk, result.seq) for result in results)


def relatives_of(ids: Collection[int]) -> set[int]:
    """Earlier and later versions, which may well say the same."""
    later = Memory.objects.filter(pk__in=ids).values_list("superseded_by", "replaces")
    earlier = Memory.objects.filter(Q(superseded_by__in=ids) | Q(replaces__in=ids))
    return {*earlier.values_list("pk", flat=True), *(pk for pair in later for pk in pair if pk)}


def _readers(ids: Collection[int]) -> QuerySet[Session]:
    """The sessions within reach of any scope that the memories have been in, and their sources."""
    revisions = Revision.objects.filter(memory__in=ids)
    scopes = {state.get("scope", "") for state in revisions.values_list("state", flat=True)}
    if SHARED in scopes:
        return Session.objects.all()
    return Session.objects.filter(
        Q(agent__in=[name.removeprefix("agent:") for name in scopes if name.startswith("agent:")])
        | Q(user__in=[name.removeprefix("user:") for name in scopes if name.startswith("user:")])
        | Q(pk__in=Source.objects.filter(memory__in=ids).values("session"))
    )


def _quoted(event: Event) -> list[int]:
    match event.body:
        case MemoriesRecalled(memories=memories) | MemoriesPinned(memories=memories):
            return [memory.id for memory in memories]
        case MemoryWithdrawn(memory=memory, replacement=replacement):
            return [memory.id, *([replacement.id] if replacement else [])]
        case MemoriesWritten(outcomes=outcomes):
            return [outcome.id for outcome in outcomes if outcome.id]
        case ModelCall(purpose="memory", inputs=inputs):
            return [memory["id"] for memory in inputs.get("known", ())]
    return []
