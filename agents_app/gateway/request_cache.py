"""Reads logged requests as `request_log` does, at the cost of what each adds to the one before.

It serves live calls. `verify` and the inspector read the log itself.
"""

from dataclasses import replace
from hashlib import sha256

import orjson

from agents_app.gateway.events import GatewayRequest, MessageRef
from agents_app.gateway.request_log import (
    LoggedRequest,
    Piece,
    body_of,
    events_of,
    extended,
    latest_request_event,
    piece_of,
    request_at,
)
from sessions_app.errors import NotFound
from sessions_app.log.event import Event
from sessions_app.log.read import events_at
from sessions_app.log.session_cache import SessionCache
from sessions_app.models import Session

MIN_CHARS = 4_000
"""What a value counts as at least, for the objects around its text."""

requests = SessionCache[LoggedRequest](8_000_000)
"""By the id of the request's event."""
messages = SessionCache[dict[int, tuple[MessageRef, Piece]]](16_000_000)
"""For each line, its latest request's messages, by the identity of their references."""


def cached_request(session: Session, event: Event) -> LoggedRequest | None:
    """Return the request that an event records, or None if it cannot be read."""
    shelf = requests.of(session)
    if request := shelf.take(event.event_id):
        request = replace(request, event=event)  # It may have been archived since.
    elif isinstance(record := event.body, GatewayRequest):
        bases = events_at(session, [record.base] if record.base else [])
        base = shelf.take(bases[0].event_id) if bases else None
        request = extended(session, base, event) if base else request_at(session, event.seq)
    if request:
        shelf.put(request, MIN_CHARS + request.chars, event.event_id)
    return request


def cached_request_at(session: Session, seq: int) -> LoggedRequest | None:
    return next((cached_request(session, event) for event in events_at(session, [seq])), None)


def latest_request(session: Session, line: str = "") -> LoggedRequest | None:
    """Return the latest request of one line, by default the main one."""
    event = latest_request_event(session, line)
    return cached_request(session, event) if event else None


def digest_of_request(session: Session, seq: int) -> str:
    """Return the digest of `forwarded_request`, rebuilding only the messages that are new."""
    shelf = messages.of(session)
    if (request := cached_request_at(session, seq)) is None:
        raise NotFound(f"Event {seq} is not a forwarded request that can be read.")
    known = shelf.take(request.record.line) or {}
    new = [ref for ref in request.messages if id(ref) not in known]
    events = events_of(session, new)
    known |= {id(ref): (ref, piece_of(ref, events)) for ref in new}
    pairs = [known[id(ref)] for ref in request.messages]
    body = orjson.dumps(body_of(request, (piece for _, piece in pairs)))
    if not any(event.blob for event in events.values()):  # Or one was lost, perhaps not for long.
        shelf.put({id(pair[0]): pair for pair in pairs}, MIN_CHARS + len(body), request.record.line)
    return sha256(body).hexdigest()
