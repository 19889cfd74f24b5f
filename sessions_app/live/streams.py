"""The API's open streams. Those that want the same events at the same moment share one reading."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from channels.db import database_sync_to_async
from django.http import HttpRequest

from sessions_app.access.policy import Principal, principal_of, require_unchanged
from sessions_app.access.tokens import live_tokens
from sessions_app.db.prepared import current
from sessions_app.errors import NotFound, Refusal
from sessions_app.live.watcher import watcher
from sessions_app.log.read import read_events
from sessions_app.log.schemas import served
from sessions_app.models import Session
from sessions_app.values import dumps

HEARTBEAT_SECONDS = 5.0
BATCH = 200
BATCH_CHARS = 1_000_000


@dataclass(eq=False)
class Stream:
    request: HttpRequest
    token_id: int
    session: Session
    where: dict[str, Any]
    cursor: int
    grounds: set[object] | None = None
    """The rows that decided its access when that was last checked."""


class _Batch(NamedTuple):
    text: str
    cursor: int
    is_last: bool


_Outcomes = dict[Stream, _Batch | Refusal]
_gathering: dict[object, tuple[list[Stream], asyncio.Task[_Outcomes]]] = {}


async def follow(stream: Stream) -> AsyncIterator[str]:
    """Yield server-sent events until the client leaves, or its token is revoked or expires."""
    with watcher.watching(stream.session.pk) as changed:
        while True:
            changed.clear()
            batch = await _next_batch(stream)
            if isinstance(batch, Refusal):
                yield f"event: error\ndata: {dumps(batch.body)}\n\n"
                return
            stream.cursor = batch.cursor
            yield batch.text or ":\n\n"
            if batch.is_last:
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await changed.wait()


async def _next_batch(stream: Stream) -> _Batch | Refusal:
    """Read the stream's next events, in one reading with the streams that want the same.

    A nudge wakes all of a session's streams in one turn of the loop, before the task starts.
    """
    key = (asyncio.get_running_loop(), stream.session.pk, stream.cursor, repr(stream.where))

    async def read_for_all() -> _Outcomes:
        streams, _ = _gathering.pop(key)
        return await database_sync_to_async(_read, thread_sensitive=False)(streams)

    if key not in _gathering:
        _gathering[key] = [], asyncio.create_task(read_for_all())
    streams, reading = _gathering[key]
    streams.append(stream)
    # A client that hangs up must not cancel the reading for the others.
    return (await asyncio.shield(reading))[stream]


def _read(streams: list[Stream]) -> _Outcomes:
    session = current(Session, streams[0].session.pk)
    # Read after the head, so that nobody is sent what was logged after their rights ended.
    snapshots = _access_snapshots([stream.token_id for stream in streams])

    batches: dict[object, _Batch] = {}
    outcomes: _Outcomes = {}
    for stream in streams:
        principal = principal_of(stream.request)
        try:
            if (now := snapshots[stream.token_id]) != stream.grounds:
                require_unchanged(stream.request)
                stream.grounds = now
            if session.name != stream.session.name:
                raise NotFound(f"There is no session {stream.session.name} any more.")
            if principal.sight not in batches:
                batches[principal.sight] = _batch(stream, principal, session)
            outcomes[stream] = batches[principal.sight]
        except Refusal as refusal:
            outcomes[stream] = refusal
    return outcomes


def _access_snapshots(token_ids: Collection[int]) -> dict[int, set[object]]:
    """Every row that decides what each token may read. One that has ended has none."""
    snapshots: dict[int, set[object]] = defaultdict(set)
    tokens = live_tokens().filter(pk__in=token_ids)
    for row in tokens.values_list("pk", "role", "groups", "groups__permissions"):
        snapshots[row[0]].add(row)
    return snapshots


def _batch(stream: Stream, principal: Principal, session: Session) -> _Batch:
    events = read_events(session, stream.cursor, session.last_seq, **stream.where)
    found = list(islice(events, BATCH))
    text = ""
    for event in principal.visible(session, found):
        text += f"id: {event.seq}\ndata: {served(event).model_dump_json()}\n\n"
        if len(text) > BATCH_CHARS:
            return _Batch(text, event.seq, is_last=False)
    if len(found) == BATCH:
        return _Batch(text, found[-1].seq, is_last=False)
    return _Batch(text, session.last_seq, is_last=True)
