"""The route that follows a session live, as server-sent events."""

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Header, Query, Router

from sessions_app.access.policy import principal_of
from sessions_app.errors import Conflict
from sessions_app.live.streams import Stream, follow
from sessions_app.log.schemas import Seq
from sessions_app.models import Token
from sessions_app.search.filters import EventFilter

router = Router(tags=["events"])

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
    session = principal_of(request).session(name)
    cursor = after if last_event_id is None else last_event_id
    if cursor > session.last_seq:
        raise Conflict(
            f"There is no event {cursor}: the session ends at {session.last_seq}.",
            code="cursor_past_end",
        )
    token: Token = request.auth  # type: ignore[attr-defined]
    stream = Stream(request, token.pk, session, filters.where(), cursor)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(follow(stream), content_type="text/event-stream", headers=headers)
