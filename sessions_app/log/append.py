"""`append`, the one way to write to a session: it masks, numbers, hashes and stores events."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from io import BytesIO

from django.db import IntegrityError, transaction

from sessions_app.errors import Conflict
from sessions_app.log import chain, table
from sessions_app.log.event import Draft, Event, Origin
from sessions_app.log.files import blobs
from sessions_app.log.files.orphans import PURGE
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.log.packing import pack
from sessions_app.log.read import events_by_id, rows_of
from sessions_app.log.registry import Payload
from sessions_app.masking import known_secrets
from sessions_app.masking.mask import secrets_version
from sessions_app.models import AUDIT_LOG, BlobReference, Session
from sessions_app.work.jobs import enqueue

Check = Callable[[], None] | None
Item = Payload | Draft | Event
BySession = dict[Session, list[Event]]

CONSOLE = "console"
"""The actor of what no person, token or agent did."""


@contextmanager
def locked(session: Session) -> Iterator[None]:
    """A transaction in which nobody else appends to `session`, whose head is brought up to date.

    Take this lock before that of any run, and never hold it across a network call.
    """
    with transaction.atomic():
        _move_head(session, _lock([session])[session.pk])
        yield


@contextmanager
def all_locked(sessions: Collection[Session]) -> Iterator[None]:
    """Lock several sessions, in the order of their keys."""
    with ExitStack() as stack:
        for session in sorted(sessions, key=lambda each: each.pk):
            stack.enter_context(locked(session))
        yield


def append(
    session: Session,
    *items: Item,
    actor: str = CONSOLE,
    origin: Origin = "live",
    check: Check = None,
) -> list[Event]:
    """Store all of the items or none, and return their events.

    An `Event`, be it of another session or fresh from `pack`, is copied as it stands. An id that
    this session already holds adds nothing, and returns the event that has it.

    `check` is called under the session's lock, and raises to store nothing. Unlike `locked`, it
    lets large payloads be masked and written to blob storage while no lock is held.
    """
    return append_to_each({session: items}, actor=actor, origin=origin, check=check)[session]


def append_to_each(
    items: Mapping[Session, Sequence[Item]],
    *,
    actor: str = CONSOLE,
    origin: Origin = "live",
    check: Check = None,
) -> BySession:
    """Append to several sessions in one transaction, locking them in the order of their keys."""
    removed: Collection[str] = ()
    while True:
        masked_with = secrets_version()
        packed = {session: [_unplaced(i, actor) for i in own] for session, own in items.items()}
        # Packing again writes a new payload's blob afresh. A copied event's may be in the archive.
        blobs.bring_back(removed)
        try:
            return _store(packed, origin, masked_with, check)
        except blobs.Removed as error:
            if removed:
                raise
            removed = error.digests
        except _NewSecrets:
            for session, own in items.items():
                _discard_blobs(session, own, packed[session])


class _NewSecrets(Exception):
    """A secret has become known since the events were masked."""


def _store(packed: BySession, origin: Origin, masked_with: int, check: Check) -> BySession:
    """Insert the events. An id seldom comes twice, so only the unique index looks for repeats."""
    stored = packed
    try:
        with transaction.atomic():
            heads = _extend(_lock_to_write(packed, masked_with, check), packed, origin)
    except IntegrityError:
        with transaction.atomic():
            heads = _lock_to_write(packed, masked_with, check)
            stored, new = {}, {}
            for session, events in packed.items():
                stored[session], new[session] = _without_repeats(session, events)
            heads = _extend(heads, new, origin)
    for session in packed:
        _move_head(session, heads[session.pk])
    return stored


def _without_repeats(session: Session, events: list[Event]) -> tuple[list[Event], list[Event]]:
    """Return the event that holds each one's id, and those of the events that are new."""
    known = events_by_id(session, [event.event_id for event in events])
    new = []
    for event in events:
        if (earlier := known.setdefault(event.event_id, event)) is event:
            new.append(event)
        else:
            _accept_repeat(session, earlier, event)
    return [known[event.event_id] for event in events], new


def _lock(sessions: Collection[Session]) -> table.Heads:
    """Lock the sessions, and register any secrets that other processes have stored."""
    heads = table.lock_heads([session.pk for session in sessions])
    for session in sessions:
        if session.name != AUDIT_LOG:  # Or each of its entries would have all settings read again.
            known_secrets.refresh_to(heads[session.pk].audited_at)
    return heads


def _lock_to_write(sessions: Collection[Session], masked_with: int, check: Check) -> table.Heads:
    heads = _lock(sessions)
    if secrets_version() != masked_with:
        raise _NewSecrets
    if check:
        check()
    return heads


def _discard_blobs(session: Session, items: Sequence[object], packed: list[Event]) -> None:
    """Delete the blobs that packing wrote, since they may show a secret. Copies keep theirs."""
    new = (event for item, event in zip(items, packed, strict=True) if not isinstance(item, Event))
    if written := {event.blob["sha256"] for event in new if event.blob}:
        with locked(session):
            blobs.drop_unreferenced(written)
            enqueue(PURGE, "")


def _extend(heads: table.Heads, new: BySession, origin: Origin) -> table.Heads:
    """Number, chain and insert the events after `heads`, which the caller has locked."""
    salts = BytesIO(os.urandom(chain.SALT_BYTES * sum(map(len, new.values()))))
    moved, rows, references = {}, [], []
    for session, events in new.items():
        seq, latest, link, grown, _ = heads[session_id := session.pk]
        timestamp = max(time.time_ns() - 1, latest)
        for event in events:
            event.seq = seq = seq + 1
            event.timestamp = timestamp = timestamp + 1
            event.origin = origin
            salt = salts.read(chain.SALT_BYTES)
            digest = chain.payload_digest(salt, event.stored)
            envelope = chain.envelope(event)
            link = chain.link(link, envelope, digest)
            rows.append((session_id, *envelope, event.stored, salt, digest, link))
            for blob in blobs.pointed_to_by(event):
                references.append(BlobReference(session=session, seq=seq, sha256=blob))
        if events:
            moved[session_id] = table.Head(seq, timestamp, link, grown)

    if moved:
        table.insert_for_each(rows, moved)
    if references:
        blobs.refer(references)
    return heads | moved


def _unplaced(item: Item, actor: str) -> Event:
    if isinstance(item, Payload):
        return pack(Draft(item), actor)
    if isinstance(item, Draft):
        return pack(item, actor)
    fields: table.Row = (*chain.envelope(item), item.stored)
    copy = Event(*fields)
    copy.occurred_at = item.occurred_at or item.timestamp or None
    return copy


def _accept_repeat(session: Session, earlier: Event, again: Event) -> None:
    """Refuse a repeated id unless it has the same content. Key order and retries may differ."""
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
        raise Conflict(
            f"The event id {again.event_id!r} is in use, with different content.",
            code="event_id_in_use",
        )


def _move_head(session: Session, head: table.Head) -> None:
    session.last_seq, session.last_timestamp, session.last_hash = head[:3]
