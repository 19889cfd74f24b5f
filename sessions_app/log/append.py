"""The one way to write to a session."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from django.db import transaction

from sessions_app.errors import Conflict
from sessions_app.log import blobs, chain, table
from sessions_app.log.event import Draft, Event, Origin
from sessions_app.log.leftovers import PURGE
from sessions_app.log.packing import pack
from sessions_app.log.read import events_by_id, rows_of
from sessions_app.log.registry import Payload
from sessions_app.log.segments import ArchivedEvent
from sessions_app.models import BlobReference, Session
from sessions_app.work.jobs import enqueue

CONSOLE = "console"
"""The actor of what no person, token or agent did."""


@contextmanager
def locked(session: Session) -> Iterator[None]:
    """A transaction in which nobody else appends to `session`, whose head is brought up to date.

    Take this lock before that of any run, and never hold it across a network call.
    """
    with transaction.atomic():
        _move_head(session, table.lock_head(session.pk))
        yield


def append(
    session: Session,
    *items: Payload | Draft | Event,
    actor: str = CONSOLE,
    origin: Origin = "live",
) -> list[Event]:
    """Store all of the items or none, and return their events.

    An `Event`, be it of another session or fresh from `pack`, is copied as it stands. An id that
    this session already holds adds nothing, and returns the event that has it.
    """
    try:
        return _store(session, [_unplaced(item, actor) for item in items], origin)
    except blobs.Removed as removed:
        # Packing again writes a new payload's blob afresh. A copied event's may be in the archive.
        offered = [_unplaced(item, actor) for item in items]
        blobs.bring_back(removed.digests)
        return _store(session, offered, origin)


def _store(session: Session, offered: list[Event], origin: Origin) -> list[Event]:
    with transaction.atomic():
        head = table.lock_head(session.pk)
        known = events_by_id(session, [event.event_id for event in offered])
        rows, references = [], []
        for event in offered:
            if (earlier := known.setdefault(event.event_id, event)) is not event:
                _accept_repeat(session, earlier, event)
                continue
            event.seq = head.seq + 1
            event.timestamp = max(time.time_ns(), head.timestamp + 1)
            event.origin = origin

            salt = os.urandom(16)
            digest = chain.payload_digest(salt, event.stored)
            head = table.Head(event.seq, event.timestamp, chain.link(head.hash, event, digest))
            rows.append((session.pk, *chain.envelope(event), event.stored, salt, digest, head.hash))
            for blob in blobs.pointed_to_by(event):
                references.append(BlobReference(session=session, seq=event.seq, sha256=blob))

        if rows:
            table.insert(session.pk, rows, head)
        if references:
            blobs.refer(references)

    _move_head(session, head)
    return [known[event.event_id] for event in offered]


def _unplaced(item: Payload | Draft | Event, actor: str) -> Event:
    if isinstance(item, Event):
        return replace(item, occurred_at=item.occurred_at or item.timestamp or None)
    return pack(item if isinstance(item, Draft) else Draft(item), actor)


def _accept_repeat(session: Session, earlier: Event, again: Event) -> None:
    """A retry may order its keys differently, and count itself in `retry_count`."""
    if isinstance(earlier, ArchivedEvent):
        # The digest tells an exact repeat, which so needs no archive.
        salt, digest = rows_of(session).values_list("salt", "digest").get(seq=earlier.seq)
        if chain.payload_digest(bytes(salt), again.stored) == bytes(digest):
            earlier.stored = again.stored
    if earlier.redacted:
        # There is nothing to compare with, and packing has written its blobs again.
        if rewritten := blobs.pointed_to_by(again):
            blobs.drop_unreferenced(rewritten)
            enqueue(PURGE, "")
    elif (earlier.event_type, earlier.payload) != (again.event_type, again.payload):
        raise Conflict(f"The event id {again.event_id!r} is in use, with different content.")


def _move_head(session: Session, head: table.Head) -> None:
    session.last_seq, session.last_timestamp, session.last_hash = head
