"""The routes that search one session's history, or every session."""

from typing import Annotated

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from sessions_app.access.policy import principal_of
from sessions_app.api.events import served_within_a_page
from sessions_app.log.schemas import ServedEvent
from sessions_app.search.global_search import Search, search_everywhere
from sessions_app.search.history import MAX_RESULTS, search_history

router = Router(tags=["search"])


class Found(BaseModel):
    events: list[ServedEvent]


class Match(BaseModel):
    session: str
    agent: str
    seq: int
    timestamp: str = Field(description="Nanoseconds since the epoch.")
    event_type: str
    origin: str
    run_id: str | None
    correlation_id: str | None
    snippet: str


class Matches(BaseModel):
    results: list[Match]
    next: str | None
    complete: bool = Field(description="False while some events are still to be indexed.")


@router.get("/search", response=Matches)
def search_all(
    request: HttpRequest,
    search: Query[Search],
    limit: Annotated[int, Field(ge=1, le=MAX_RESULTS)] = 20,
) -> Matches:
    """The events of every session, newest first. Pass `next` as `before` until it is null."""
    found = search_everywhere(principal_of(request), search, limit)
    results = [
        Match(
            session=hit.session.name,
            agent=hit.session.agent,
            seq=hit.event.seq,
            timestamp=str(hit.event.timestamp),
            event_type=hit.event.event_type,
            origin=hit.event.origin,
            run_id=hit.event.run_id,
            correlation_id=hit.event.correlation_id,
            snippet=hit.snippet,
        )
        for hit in found.hits
    ]
    rest = None if found.next is None else str(found.next)
    return Matches(results=results, next=rest, complete=found.is_complete)


@router.get("/sessions/{name}/search", response=Found)
def search(request: HttpRequest, name: str, q: str, k: int = 10) -> Found:
    """Up to `k` events, best first, with whole payloads. `q` is plain text."""
    principal = principal_of(request)
    session = principal.session(name)

    found = search_history(session, q, k, principal.searchable)
    return Found(events=served_within_a_page(principal.visible(session, found)))
