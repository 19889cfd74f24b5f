"""Finds what may have been derived from what is about to be erased. A person must judge it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from django.db.models import Q

from harness_site.redaction.memories import memories_tied_to, places_around, relatives_of
from harness_site.redaction.places import Place, by_session, events_in, words_of
from memory_app.models import Memory, Revision, Source
from sessions_app.context.window import covered_by
from sessions_app.log.payloads import CHECKPOINT, Reset, Summary
from sessions_app.log.read import read_events
from sessions_app.models import Session
from sessions_app.search.english import STOP_WORDS
from sessions_app.search.terms import terms_of

MAX_LEADS = 200
SHORTEST_MARK = 4


@dataclass(frozen=True)
class Lead:
    """A memory, or an event. It is stored, so it holds none of the words."""

    why: str
    memory: int = 0
    session_id: int = 0
    seq: int = 0


def leads_from(places: set[Place], memories: set[int], *, guess: bool = True) -> Iterator[Lead]:
    """Yield what may derive from these events and memories, likeliest first and with repeats.

    Unless the secret words are known, `guess` at them by what else shares a word.
    """
    for why, ids in (
        ("It was learnt from a redacted event, or quoted in one.", memories_tied_to(places)),
        ("It is another version of an erased memory.", relatives_of(memories)),
    ):
        existing = Memory.objects.filter(pk__in=ids - memories).order_by("pk")
        yield from (Lead(why, memory=pk) for pk in existing.values_list("pk", flat=True))

    sources = Source.objects.filter(memory__in=memories).values_list("session_id", "seq")
    found = [("An erased memory was learnt from it.", Place(*source)) for source in sources]
    for session, seqs in by_session(places):
        for seq in _summaries_of(session, seqs):
            found.append(("It summarises a redacted event.", Place(session.pk, seq)))

    marks = _marks_of(places, memories) if guess else set()
    for session, seqs in by_session(places | places_around(memories)):
        for seq in _echoes(session, seqs[0], marks, places):
            found.append(("It shares words with what was erased.", Place(session.pk, seq)))
    yield from (Lead(why, 0, *place) for why, place in found if place not in places)


def leads_about(scope: str, sessions: Collection[Session]) -> Iterator[Lead]:
    """What is known of a user outside their own scope."""
    others = Memory.objects.exclude(scope__name=scope).order_by("pk").distinct()
    for why, tie in (
        ("It was learnt in one of the user's sessions.", Q(sources__session__in=sessions)),
        ("It was once in the user's scope.", Q(revisions__state__scope=scope)),
    ):
        yield from (Lead(why, memory=pk) for pk in others.filter(tie).values_list("pk", flat=True))


def _summaries_of(session: Session, seqs: list[int]) -> list[int]:
    """The summaries that took the events in, and the latest that has built on one of those."""
    direct, heir = [], None
    for event in read_events(session, seqs[0], slot=CHECKPOINT):
        if isinstance(event.body, Reset) or event.redacted:
            heir = None
        elif isinstance(event.body, Summary):
            covered = range(event.body.first or 1, covered_by(event) + 1)
            if any(seq in covered or seq == event.body.previous for seq in seqs):
                direct.append(event.seq)
                heir = event.seq
            elif heir:
                heir = event.seq
    return [*direct, heir] if heir else direct


def _marks_of(places: set[Place], memories: set[int]) -> set[str]:
    marks: set[str] = set()
    for _, events in events_in(places):
        marks.update(*(_terms(words_of(event)) for event in events))
    states = Revision.objects.filter(memory__in=memories).values_list("state", flat=True)
    marks |= _terms(str(state.get("text", "")) for state in states)
    return {m for m in marks - STOP_WORDS if len(m) >= (SHORTEST_MARK if m.isascii() else 2)}


def _echoes(session: Session, first: int, marks: set[str], erased: set[Place]) -> Iterator[int]:
    """The events that hold a mark, those of the rarest mark first.

    A plain word that the session had used before event `first` shows nothing. One with a digit
    may be the same leak, made earlier.
    """
    marks = set(marks)
    holders: dict[str, list[int]] = defaultdict(list)
    for event in read_events(session) if marks else ():
        if (session.pk, event.seq) in erased or event.redacted:
            continue
        for mark in marks & _terms(words_of(event)):
            if event.seq < first and not any(map(str.isdigit, mark)):
                marks.discard(mark)
            elif len(holders[mark]) <= MAX_LEADS:
                holders[mark].append(event.seq)
    rarest_first = sorted(holders.values(), key=lambda seqs: (len(seqs), seqs))
    return iter(dict.fromkeys(seq for seqs in rarest_first for seq in seqs))


def _terms(texts: Iterable[str]) -> frozenset[str]:
    return terms_of("\n".join(texts))
