"""Routes that append to a session's log and read it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from sessions_app.access.policy import Principal, principal_of
from sessions_app.api.forms import Body, PageSize
from sessions_app.log.append import append_to_each
from sessions_app.log.event import Draft, Event
from sessions_app.log.files import blobs
from sessions_app.log.read import get_event, read_events
from sessions_app.log.schemas import PostedEvent, Seq, ServedEvent, served
from sessions_app.models import Session
from sessions_app.search.filters import EventFilter

router = Router(tags=["events"])

MAX_BATCH = 10_000
MAX_PAGE_BYTES = 32_000_000


class Batch(Body):
    events: list[PostedEvent] = Field(max_length=MAX_BATCH)


class Appended(BaseModel):
    last_seq: int


class AddressedEvent(PostedEvent):
    session: str = Field(description="The name of the session that it is appended to.")


class MixedBatch(Body):
    events: list[AddressedEvent] = Field(max_length=MAX_BATCH)


class AppendedToEach(BaseModel):
    last_seq: dict[str, int] = Field(description="By the name of each session in the batch.")


class EventPage(BaseModel):
    events: list[ServedEvent]
    next: int | None


@router.post("/sessions/{name}/events", response=Appended)
def post_events(request: HttpRequest, name: str, body: Batch) -> Appended:
    """Append all of the events or none. An id that is already stored adds nothing."""
    principal = principal_of(request)
    principal.require_writer(event.event_type for event in body.events)
    session = principal.session(name)
    _store(principal, [(session, event) for event in body.events])
    return Appended(last_seq=session.last_seq)


@router.post("/events", response=AppendedToEach)
def post_to_sessions(request: HttpRequest, body: MixedBatch) -> AppendedToEach:
    """Append each event to the session that it names: all of them or none.

    An id that its session already holds adds nothing.
    """
    principal = principal_of(request)
    principal.require_writer(event.event_type for event in body.events)
    sessions = principal.sessions_named(dict.fromkeys(event.session for event in body.events))
    _store(principal, [(sessions[event.session], event) for event in body.events])
    return AppendedToEach(last_seq={name: each.last_seq for name, each in sessions.items()})


def _store(principal: Principal, events: Sequence[tuple[Session, PostedEvent]]) -> None:
    drafts: dict[Session, list[Draft]] = defaultdict(list)
    for index, (session, event) in enumerate(events):
        drafts[session].append(event.draft(f"events[{index}]"))
    if drafts:
        append_to_each(drafts, actor=principal.actor)


@router.get("/sessions/{name}/events", response=EventPage)
def list_events(
    request: HttpRequest,
    name: str,
    filters: Query[EventFilter],
    after: Seq = 0,
    limit: PageSize = 100,
) -> EventPage:
    """Oldest first, with whole payloads. Pass `next` as `after` until it is null."""
    principal = principal_of(request)
    session = principal.session(name)
    matching = read_events(session, after, **filters.where())
    found = principal.visible(session, islice(matching, limit + 1))

    page = served_within_a_page(found[:limit])
    return EventPage(events=page, next=page[-1].seq if len(found) > len(page) else None)


@router.get("/sessions/{name}/events/{seq}", response=ServedEvent)
def one_event(request: HttpRequest, name: str, seq: int) -> ServedEvent:
    principal = principal_of(request)
    session = principal.session(name)
    return served(principal.visible(session, [get_event(session, seq)])[0])


@router.get(
    "/sessions/{name}/events/{seq}/images/{index}",
    openapi_extra={"responses": {200: {"description": "The image.", "content": {"image/*": {}}}}},
)
def image(request: HttpRequest, name: str, seq: int, index: int) -> HttpResponse:
    """One of the images of a message or a tool's answer, counting from 0."""
    principal = principal_of(request)
    session = principal.session(name)
    event = principal.require_seeing(get_event(session, seq))
    return HttpResponse(*blobs.image_of(event, index))


def served_within_a_page(events: list[Event]) -> list[ServedEvent]:
    """Serve the first events, up to the one whose whole payload passes `MAX_PAGE_BYTES`."""
    page, room = [], MAX_PAGE_BYTES
    for event in events:
        page.append(served(event))
        room -= event.blob["size"] if event.blob else len(event.stored)
        if room < 0:
            break
    return page
