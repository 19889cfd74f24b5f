"""Checks a session's hash chain, segments and blobs."""

from collections.abc import Iterator
from dataclasses import dataclass

from sessions_app.log import chain
from sessions_app.log.event import Event
from sessions_app.log.files import blobs, segments
from sessions_app.log.files.stores import Damaged
from sessions_app.log.read import PAGE, get_event, rows_of
from sessions_app.log.tombstones import PayloadCheck, redactions_after
from sessions_app.models import Session


@dataclass(frozen=True)
class Fault:
    seq: int
    problem: str


def first_fault(session: Session) -> Fault | None:
    """Verify a session, and return its first fault: past that, nothing can be trusted.

    A store that cannot be reached is no fault of the log's, and raises `Unreachable`.
    """
    session.refresh_from_db()
    segments.load.cache_clear()
    payloads = PayloadCheck()
    previous, expected = b"", 1
    for event, salt, digest, link in read_links(session):
        if event.seq != expected:
            return Fault(expected, "is missing")
        if chain.link(previous, chain.envelope(event), digest) != link:
            return Fault(event.seq, "was altered or moved: it does not follow the event before it")
        if problem := _problem_with_content(session, event, payloads, salt, digest):
            return Fault(event.seq, problem)
        previous, expected = link, expected + 1

    if expected <= session.last_seq:
        return Fault(expected, "is missing")
    if previous != bytes(session.last_hash):
        return Fault(session.last_seq, "is not the event that the session's head names")
    if seq := payloads.first_unrecorded(redactions_after(session, session.last_seq)):
        return Fault(seq, "was erased or altered, and no redaction records that")
    return None


def read_links(session: Session) -> Iterator[tuple[Event, bytes, bytes, bytes]]:
    """Each event up to the session's head, with its salt, its payload's digest and its hash."""
    rows = rows_of(session).filter(seq__lte=session.last_seq).order_by("seq")
    columns = rows.values_list(*chain.ENVELOPE, "payload", "salt", "digest", "hash")
    after = 0
    while page := list(columns.filter(seq__gt=after)[:PAGE]):
        for *fields, salt, digest, link in page:
            event = segments.event_from(session.pk, tuple(fields))
            yield event, bytes(salt), bytes(digest), bytes(link)
        after = page[-1][0]


def _problem_with_content(
    session: Session, event: Event, payloads: PayloadCheck, salt: bytes, digest: bytes
) -> str | None:
    part, problem = "archived payload", None
    try:
        if not payloads.accepts(event, salt, digest):
            problem = "has an altered payload"
        else:
            part = "blob"
            for blob in blobs.pointed_to_by(event):
                blobs.get(blob)
    except Damaged as error:
        problem = f"has lost its {part}. {str(error).rstrip('.')}"

    if problem and salt and rows_of(session).filter(seq=event.seq).redacted().exists():
        # It was redacted after its row had been read.
        return _problem_with_content(session, get_event(session, event.seq), payloads, b"", digest)
    return problem
