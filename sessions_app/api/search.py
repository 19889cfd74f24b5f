"""The route that searches a session's history."""

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel

from sessions_app.access.policy import asking
from sessions_app.api.events import MAX_PAGE_BYTES
from sessions_app.log.exchange import ServedEvent, served
from sessions_app.search.history import search_history

router = Router(tags=["search"])


class Found(BaseModel):
    events: list[ServedEvent]


@router.get("/sessions/{name}/search", response=Found)
def search(request: HttpRequest, name: str, q: str, k: int = 10) -> Found:
    """Up to `k` events, best first, with whole payloads. `q` is plain text."""
    principal = asking(request)
    session = principal.session(name)

    found, room = [], MAX_PAGE_BYTES
    for event in principal.visible(session, search_history(session, q, k, principal.searchable)):
        found.append(served(event))
        room -= event.blob["size"] if event.blob else len(event.stored)
        if room < 0:
            break
    return Found(events=found)
