"""The route that follows a session live, as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import islice

from channels.db import database_sync_to_async
from django.db import connection
from django.http import HttpRequest, StreamingHttpResponse
from ninja import Header, Query, Router

from sessions_app.access.policy import asking, require_unchanged
from sessions_app.api.filters import EventFilter
from sessions_app.api.forms import Seq
from sessions_app.errors import Conflict, Refusal
from sessions_app.live.watcher import watcher
from sessions_app.log.canonical import dumps
from sessions_app.log.exchange import served
from sessions_app.log.read import read_events
from sessions_app.models import Session

router = Router(tags=["events"])

HEARTBEAT_SECONDS = 5.0
BATCH = 200
BATCH_CHARS = 1_000_000

_EVENT_STREAM = {"description": "One `id: SEQ` and `data: EVENT` for each event."}


@router.get(
    "/sessions/{name}/stream",
    openapi_extra={"responses": {200: _EVENT_STREAM | {"content": {"text/event-stream": {}}}}},
)
def stream_events(
    request: HttpRequest,
    name: str,
    filters: Query[EventFilter],
    after: Seq = 0,
    last_event_id: Seq | None = Header(None, alias="Last-Event-ID"),  # noqa: B008
) -> StreamingHttpResponse:
    """Every event after `after`, then each new one. To resume, pass the last `id` received."""
    session = asking(request).session(name)
    cursor = after if last_event_id is None else last_event_id
    if cursor > session.last_seq:
        raise Conflict(f"There is no event {cursor}: the session ends at {session.last_seq}.")
    reader = _Reader(request, session, filters, cursor)
    if not connection.in_atomic_block:
        connection.close()  # Or the request would keep it for as long as the stream lasts.
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(_follow(reader), content_type="text/event-stream", headers=headers)


class _Reader:
    def __init__(
        self, request: HttpRequest, session: Session, filters: EventFilter, cursor: int
    ) -> None:
        self.request = request
        self.session = session
        self.where = filters.where()
        self.cursor = cursor

    def read(self) -> str:
        """The next few events. A token that was revoked, or has expired, loses the stream."""
        principal = asking(self.request)
        head = principal.session(self.session.name).last_seq
        require_unchanged(self.request)  # After `head`, so that nothing later than its end is sent.
        found = list(islice(read_events(self.session, self.cursor, head, **self.where), BATCH))

        text = ""
        for event in principal.visible(self.session, found):
            text += f"id: {event.seq}\ndata: {served(event).model_dump_json()}\n\n"
            if len(text) > BATCH_CHARS:
                self.cursor = event.seq
                return text
        self.cursor = found[-1].seq if len(found) == BATCH else head
        return text


async def _follow(reader: _Reader) -> AsyncIterator[str]:
    read = database_sync_to_async(reader.read, thread_sensitive=False)
    try:
        with watcher.watching(reader.session.pk) as changed:
            while True:
                changed.clear()
                text = await read()
                yield text or ":\n\n"
                if not text:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(HEARTBEAT_SECONDS):
                            await changed.wait()
    except Refusal as refusal:
        yield f"event: error\ndata: {dumps({'detail': str(refusal)})}\n\n"
