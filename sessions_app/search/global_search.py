"""Searches every session that someone may read, newest first."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Annotated

from django.db.models import BigIntegerField, F, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import Cast
from pydantic import Field, field_validator

from sessions_app.access.event_types import grantable_types
from sessions_app.access.policy import Principal
from sessions_app.errors import Invalid
from sessions_app.log.event import Event, Origin
from sessions_app.log.files.stores import Unreadable
from sessions_app.log.preview import preview
from sessions_app.log.read import events_at
from sessions_app.models import Job, Session
from sessions_app.search import global_index
from sessions_app.search.filters import TypeAndTime
from sessions_app.search.index import Wanted
from sessions_app.search.indexing import JOB, catch_up_to_read
from sessions_app.search.labels import DRAWS_ON, FACTS, OPEN_FACTS, label
from sessions_app.search.passages import whole_text
from sessions_app.search.snippets import best_stretch
from sessions_app.search.terms import Query, parse_query, terms_of

SNIPPET_CHARS = 240
PREVIEW_CHARS = 1000
SESSIONS_CAUGHT_UP = 8
_INDEXED = "COALESCE((SELECT seq FROM search_cursor WHERE session_id = session.id), 0)"


class Search(TypeAndTime):
    q: str = Field("", description="Plain text. An event must hold every word.")
    agent: str = Field("", max_length=64)
    session: str = Field("", max_length=128)
    origin: Origin | None = None
    fact: list[Annotated[str, Field(max_length=600)]] = Field(
        [],
        max_length=10,
        description=f"All must hold: `tool:NAME`, `purpose:NAME`, or one of {', '.join(FACTS)}.",
    )
    before: int | None = Field(None, ge=0, lt=2**63, description="A `next` from the page before.")

    @field_validator("fact")
    @classmethod
    def _are_known(cls, facts: list[str]) -> list[str]:
        for fact in filter(None, facts):
            name, _, value = fact.partition(":")
            if fact not in FACTS and not (value and name in OPEN_FACTS):
                known = ", ".join(("tool:NAME", "purpose:NAME", *FACTS))
                raise ValueError(f"{fact[:64]!r} is not a fact. They are {known}.")
        return list(filter(None, facts))


@dataclass(frozen=True)
class EventHit:
    session: Session
    event: Event
    snippet: str


@dataclass(frozen=True)
class Results:
    hits: list[EventHit]
    next: int | None
    """The `before` that gives the rest, if there are more."""
    is_complete: bool
    """False while some of the sessions searched have events that are not indexed yet."""


def search_everywhere(principal: Principal, search: Search, limit: int) -> Results:
    query = parse_query(search.q)
    if search.q.strip() and not query.terms:
        raise Invalid("q: There is no word or number in it to search for.")
    sessions, place = _place(principal, search)
    wanted = _wanted(principal, search, place, query)
    is_complete = _caught_up(sessions)

    found = list(islice(global_index.newest(wanted, _keys(search)), limit + 1))
    hits = [
        EventHit(session, event, _snippet(event, query))
        for session, event in _events(principal, found[:limit])
    ]
    return Results(hits, found[limit].key + 1 if len(found) > limit else None, is_complete)


def _place(principal: Principal, search: Search) -> tuple[QuerySet[Session], list[str]]:
    """The sessions to search, and the labels that say the same."""
    sessions, labels = principal.sessions(), []
    if search.agent:
        if not search.agent.isprintable():
            raise Invalid("agent: That is not the name of an agent.")
        principal.require_agent(search.agent)
        sessions = sessions.filter(agent=search.agent)
    if search.agent or principal.is_confined:
        labels.append(label("agent", search.agent or principal.agent))
    if search.session:
        session = principal.session(search.session)
        sessions = sessions.filter(pk=session.pk)
        labels.append(label("session", session.pk))
    return sessions, labels


def _wanted(principal: Principal, search: Search, terms: list[str], query: Query) -> Wanted:
    """Build the index query from the search and the principal's rights.

    Withheld events are left out by the index itself, or a page's length or cursor would reveal
    them.
    """
    for fact in search.fact:
        if drawn_on := DRAWS_ON.get(fact.partition(":")[0]):
            principal.require_reading(f"The fact {fact[:64]}", drawn_on)
        terms.append(label("fact", fact))
    if search.origin:
        terms.append(label("origin", search.origin))

    all_of: list[Collection[str]] = [query.forms(term) for term in (*terms, *query.terms)]
    principal.require_reading("This search", *search.types)
    if (types := search.types or principal.readable) is not None:
        all_of.append([label("type", name) for name in types or [""]])
    denied = (name for name in grantable_types() if not principal.may_read(name))
    return Wanted(all_of, [label("needs", name) for name in denied])


def _keys(search: Search) -> range:
    since, until = search.span()
    ends = (global_index.ALL_TIME.stop, until, search.before)
    return range(since or 0, min(end for end in ends if end is not None))


def _caught_up(sessions: QuerySet[Session]) -> bool:
    """Index a little of the sessions that lag, so that what was just logged is found."""
    # Only one that has just grown, or whose job is not done, can lag.
    queued = Job.objects.filter(kind=JOB).values(key=Cast("subject", BigIntegerField()))
    sessions = sessions.filter(pk__in=Session.objects.filter(grown=True).values("pk").union(queued))
    lagging = sessions.alias(indexed=RawSQL(_INDEXED, [])).filter(last_seq__gt=F("indexed"))
    latest = list(lagging.order_by("-last_timestamp")[: SESSIONS_CAUGHT_UP + 1])
    reached = [_catch_up(session) for session in latest[:SESSIONS_CAUGHT_UP]]
    return all(reached) and len(latest) <= SESSIONS_CAUGHT_UP


def _catch_up(session: Session) -> bool:
    try:
        return catch_up_to_read(session, batches=1)
    except Unreadable:
        return False  # One session's lost file must not stop the search of the others.


def _events(
    principal: Principal, found: list[global_index.IndexedEvent]
) -> list[tuple[Session, Event]]:
    events = {}
    for pk, session in Session.objects.in_bulk({each.session_id for each in found}).items():
        seqs = [each.seq for each in found if each.session_id == pk]
        for event in principal.visible(session, events_at(session, seqs)):
            events[pk, event.seq] = principal.shown(session), event
    return [events[each.session_id, each.seq] for each in found]


def _snippet(event: Event, query: Query) -> str:
    try:
        text = preview(event)
        # The preview reads better, but may leave out the words that were found.
        is_enough = len(text) <= PREVIEW_CHARS and terms_of(text).issuperset(query.terms)
        if query.terms and not is_enough and event.body and event.body.searchable:
            text = whole_text(event)
    except Unreadable as error:
        return str(error)
    return " ".join(best_stretch(text, query, SNIPPET_CHARS).split())
