"""Reads the archive ahead of time, for work that must not find it slow or absent midway."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from django.db.models import QuerySet

from sessions_app.log.event import Event
from sessions_app.log.files import blobs, segments
from sessions_app.log.files.scratch import Scratch, Spool
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.log.files.stores import ARCHIVE, Damaged
from sessions_app.log.read import read_events
from sessions_app.models import BlobReference, Segment, Session


def require_archive(sessions: QuerySet[Session] | list[Session]) -> None:
    """Refuse now if these sessions need the archive, and it cannot be reached."""
    if segment := Segment.objects.filter(session__in=sessions).first():
        ARCHIVE.read(segment.name)


def fetch_context(session: Session) -> None:
    """Cache the newest files of a session that ended and is taken up again. Hold no lock."""
    if session.archived_through:
        newest = Segment.objects.filter(session=session).order_by("-last_seq")
        for segment in newest[: segments.CACHED_SEGMENTS // 4]:
            with suppress(Damaged):  # A redaction may just have replaced it.
                segments.load(segment.name, segment.sha256)


@contextmanager
def events_to_copy(session: Session, through: int) -> Iterator[Iterator[Event]]:
    """Fetch a session's archived payloads and blobs, then yield its events up to `through`.

    Enter this outside a transaction. The events can then be read and appended inside one.
    """
    references = BlobReference.objects.filter(session=session, seq__lte=through)
    blobs.bring_back(set(references.values_list("sha256", flat=True)))
    with closing(Scratch()) as scratch:
        fetched: Spool[tuple[int, str]] = Spool(scratch)
        for event in read_events(session, through=through, archived=True):
            fetched.append((event.seq, event.stored))
        yield _filled_in(read_events(session, through=through), iter(fetched))


def _filled_in(events: Iterator[Event], fetched: Iterator[tuple[int, str]]) -> Iterator[Event]:
    """Give archived events their fetched payloads. One that was redacted meanwhile stays so."""
    ahead = next(fetched, None)
    for event in events:
        if ahead and ahead[0] == event.seq:
            if isinstance(event, ArchivedEvent):
                event.stored = ahead[1]
            ahead = next(fetched, None)
        yield event
