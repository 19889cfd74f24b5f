"""A session on its way in: checked whole first, then stored in short transactions.

An imported session has no agent, or is only an agent's history. So nothing in it is obeyed.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from itertools import count, islice, zip_longest
from typing import Literal

from django.db import transaction

from sessions_app.actions.sessions import as_title
from sessions_app.errors import Conflict
from sessions_app.log.append import append, locked
from sessions_app.log.event import Event
from sessions_app.log.files.scratch import Scratch, Spool
from sessions_app.log.read import read_events, rows_of
from sessions_app.masking.mask import mask_text
from sessions_app.models import Session

BATCH_EVENTS = 500
BATCH_CHARS = 2_000_000
UNFINISHED = "Unfinished import: import the file again to complete it"


@dataclass(frozen=True)
class ImportedSession:
    name: str
    title: str
    status: Literal["created", "extended", "unchanged"]
    added: int


@dataclass
class StagedSession:
    scratch: Scratch
    name: str
    """The name that it would like, which must follow from its content alone."""
    title: str = ""
    user: str = ""
    paused: bool = False
    created_at: datetime | None = None
    notes: Counter[str] = field(default_factory=Counter)
    """What was not kept as the file had it, and how often."""
    agent: str = ""
    """The agent whose history it is to be."""
    is_partial: bool = False
    """If so, a session that it extends keeps its own title."""

    def __post_init__(self) -> None:
        self.events: Spool[Event] = Spool(self.scratch)
        self._content = sha256()

    def add(self, event: Event) -> None:
        self._content.update(f"{event.event_id}\0{event.event_type}\0{event.stored}\0".encode())
        self.events.append(event)

    def store(self, on_stored: Callable[[int], None]) -> ImportedSession:
        """Store the session under the first name that is free, or has it or its beginning."""
        own = name_under(self.agent, self.name)
        stem = own[:100].removesuffix("-imported")
        names = (own, f"{stem}-imported", f"{stem}-{self._content.hexdigest()[:12]}")
        for name in dict.fromkeys(names):
            session = Session.objects.filter(name=name).first()
            if session is None:
                session = Session(name=name, user=self.user, paused=self.paused)
                session.agent, session.is_history = self.agent, bool(self.agent)
                self._write(session, self.events, on_stored)
                return ImportedSession(name, session.title, "created", len(self.events))
            if (lacking := self._lacking_in(session)) is None:
                continue
            if not lacking:
                return ImportedSession(name, session.title, "unchanged", 0)
            if self.is_partial and session.title != UNFINISHED:
                self.title = session.title
            self._write(session, lacking, on_stored)
            lacking.discard()
            return ImportedSession(name, session.title, "extended", len(lacking))
        raise Conflict(
            f"The names {', '.join(names)} all belong to other sessions.", code="name_taken"
        )

    def _lacking_in(self, session: Session) -> Spool[Event] | None:
        """Return the events to add to the session, or None if it is another one."""
        present = 0
        for staged, stored in zip_longest(self.events, read_events(session)):
            if not (staged and stored and _content(staged) == _content(stored)):
                break
            present += 1
        is_beginning = 0 < present == session.last_seq and self._has_owner_of(session)
        if present < len(self.events) and not (is_beginning and _is_only_imported(session)):
            return None
        lacking: Spool[Event] = Spool(self.scratch)
        for event in islice(self.events, present, None):
            lacking.append(event)
        return lacking

    def _has_owner_of(self, session: Session) -> bool:
        return (session.agent, session.is_history) == (self.agent, bool(self.agent))

    def _placed(self, event: Event, seq: int) -> Event:
        """Return the event as it is to be stored, now that its `seq` is known."""
        return event

    def _write(
        self, session: Session, events: Spool[Event], on_stored: Callable[[int], None]
    ) -> None:
        end = session.last_seq + len(events)
        placed = map(self._placed, events, count(session.last_seq + 1))
        for batch in _batches(placed):
            started = time.monotonic()
            self._commit(session, batch, end)
            on_stored(len(batch))
            if session.last_seq < end:
                # SQLite has no queue for its lock: other writers get it only while it lies free.
                time.sleep((time.monotonic() - started) / 2)

    def _commit(self, session: Session, batch: list[Event], end: int) -> None:
        expected = session.last_seq
        with transaction.atomic():
            if session.pk is None:
                if Session.objects.filter(name=session.name).exists():
                    raise Conflict(
                        f"Another import has just opened the session {session.name}.",
                        code="import_conflict",
                    )
                session.save()
                session.created_at = self.created_at or session.created_at
            with locked(session):
                if session.last_seq != expected:
                    raise Conflict(
                        f"Someone else wrote to {session.name} during the import.",
                        code="import_conflict",
                    )
                append(session, *batch, origin="imported")
            session.title = as_title(self.title) if session.last_seq == end else UNFINISHED
            session.save(update_fields=["title", "created_at"])


def name_under(agent: str, name: str) -> str:
    return f"{agent}-{name}"[:128].rstrip() if agent else name


def as_user(given: object) -> str:
    """The end user that a file names. It is kept so that forgetting them reaches this session."""
    return mask_text(given)[:128] if isinstance(given, str) and given.isprintable() else ""


def _content(event: Event) -> tuple[str, str, str]:
    return event.event_id, event.event_type, event.stored


def _is_only_imported(session: Session) -> bool:
    """Events refer to one another by `seq`, so they can follow none that was added here."""
    return not rows_of(session).exclude(origin="imported").exists()


def _batches(events: Iterator[Event]) -> Iterator[list[Event]]:
    """Split events into batches: at least one, so that an empty session is stored too."""
    batch: list[Event] = []
    size = 0
    for event in events:
        if len(batch) == BATCH_EVENTS or size > BATCH_CHARS:
            yield batch
            batch, size = [], 0
        batch.append(event)
        size += len(event.stored)
    yield batch
