"""Checks a session's hash chain and blobs."""

from collections.abc import Iterator
from dataclasses import dataclass

from sessions_app.log import blobs, chain
from sessions_app.log.event import Event
from sessions_app.log.read import PAGE, rows_of
from sessions_app.models import Session


@dataclass(frozen=True)
class Fault:
    seq: int
    problem: str


def first_fault(session: Session) -> Fault | None:
    """Past a broken link nothing can be trusted, so only the first fault is reported."""
    session.refresh_from_db()
    previous, expected = b"", 1
    for event, salt, digest, link in read_links(session):
        if event.seq != expected:
            return Fault(expected, "is missing")
        if chain.link(previous, event, digest) != link:
            return Fault(event.seq, "was altered or moved: it does not follow the event before it")
        if chain.payload_digest(salt, event.stored) != digest:
            return Fault(event.seq, "has an altered payload")
        try:
            for blob in blobs.pointed_to_by(event):
                blobs.get(blob)
        except blobs.BlobUnreadable as error:
            return Fault(event.seq, f"has lost its blob. {str(error).rstrip('.')}")
        previous, expected = link, expected + 1

    if expected <= session.last_seq:
        return Fault(expected, "is missing")
    if previous != bytes(session.last_hash):
        return Fault(session.last_seq, "is not the event that the session's head names")
    return None


def read_links(session: Session) -> Iterator[tuple[Event, bytes, bytes, bytes]]:
    """Each event up to the session's head, with its salt, its payload's digest and its hash."""
    rows = rows_of(session).filter(seq__lte=session.last_seq).order_by("seq")
    columns = rows.values_list(*chain.ENVELOPE, "payload", "salt", "digest", "hash")
    after = 0
    while page := list(columns.filter(seq__gt=after)[:PAGE]):
        for *fields, salt, digest, link in page:
            yield Event(*fields), bytes(salt), bytes(digest), bytes(link)
        after = page[-1][0]
