"""Finds the session that a transcript has become already, and what it has gained since."""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from hashlib import sha256
from itertools import islice
from typing import Any, TypeVar

from sessions_app.log.event import Event
from sessions_app.log.files.scratch import Spool
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import events_by_id, rows_of
from sessions_app.masking.mask import mask_text
from sessions_app.models import Session
from sessions_app.transfer.formats.transcript import Transcript
from sessions_app.transfer.json_file import items_of
from sessions_app.transfer.staging import StagedSession, name_under
from sessions_app.values import dumps

T = TypeVar("T")


def mark_of(
    transcript: Transcript, agent: str, count: Callable[[str], int], taken: Container[str]
) -> str:
    """Return what names the transcript's session, however its file is named or saved.

    That is its own id, or else a digest of it, or of the longest part that an earlier import
    held, unless another transcript of this import has `taken` that session.
    """
    if isinstance(own := transcript.identity, str):
        is_plain = re.fullmatch("[A-Za-z0-9-]{1,40}", own) and mask_text(own) == own
        return own if is_plain else sha256(_canonical(own)).hexdigest()[:16]
    digest, earlier = sha256(_canonical(own.head)), ""

    def marks() -> Iterator[str]:
        for _, item in items_of(own.items, transcript.line):
            digest.update(_canonical(item))
            yield _mark(digest, copy=1)

    def name_of(mark: str) -> str:
        return name_under(agent, f"{transcript.kind}-{mark}")

    for page in _pages(marks()):
        names = {name_of(mark): mark for mark in page}
        found = set(Session.objects.filter(name__in=names).values_list("name", flat=True))
        earlier = next((names[name] for name in reversed(names) if name in found), earlier)
    copy = count(digest.hexdigest())
    has_grown = earlier and copy == 1 and name_of(earlier) not in taken
    return earlier if has_grown else _mark(digest, copy)


class StagedTranscript(StagedSession):
    """Its events refer to none by `seq`, so a session can take any that it lacks."""

    def _lacking_in(self, session: Session) -> Spool[Event] | None:
        is_imported = rows_of(session).filter(seq=1, origin="imported").exists()
        if not (is_imported and self._has_owner_of(session)):
            return None
        lacking: Spool[Event] = Spool(self.scratch)
        for page in _pages(self.events):
            present = events_by_id(session, [event.event_id for event in page])
            for event in page:
                if (stored := present.get(event.event_id)) is None:
                    lacking.append(event)
                elif stored.redacted:
                    self.is_partial = True  # Or its title would bring the words back.
                elif _said(stored) != _said(event):
                    return None
        return lacking

    def _placed(self, event: Event, seq: int) -> Event:
        if event.event_type != ModelCall.event_type:
            return event
        return replace(event, stored=dumps(event.payload | {"built_at": seq - 1}))


def _said(event: Event) -> str:
    """Give the text by which an event is recognised again, which for a model call is its type.

    A model call's usage may have been unknown while its reply was being written.
    """
    return event.event_type if event.event_type == ModelCall.event_type else event.stored


def _mark(digest: Any, copy: int) -> str:
    """Hash a transcript with its copy's number, so that a second copy is a session of its own."""
    digest = digest.copy()
    digest.update(b"%d" % copy)
    return str(digest.hexdigest()[:16])


def _canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True).encode()


def _pages(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while page := list(islice(rest, 200)):
        yield page
