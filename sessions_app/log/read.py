"""Reads a session's events. Always by `seq`: on PostgreSQL, row ids can commit out of order."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Q, QuerySet

from sessions_app.errors import NotFound
from sessions_app.log import table
from sessions_app.log.chain import ENVELOPE
from sessions_app.log.event import Event
from sessions_app.log.files.segments import event_from
from sessions_app.log.rows import EventRows, all_rows
from sessions_app.models import EventRow, Session

PAGE = 256


def rows_of(session: Session) -> EventRows:
    return all_rows().filter(session_id=session.pk)


def to_events(rows: QuerySet[EventRow]) -> list[Event]:
    columns = rows.values_list("session_id", *ENVELOPE, "payload")
    return [event_from(row[0], row[1:]) for row in columns]


def events_across(places: Sequence[tuple[Session, int]]) -> list[tuple[Session, Event]]:
    """Read a few hundred events at most, each named by its session and `seq`, in one query."""
    sessions = {session.pk: session for session, _ in places}
    wanted = Q(*(Q(session_id=session.pk, seq=seq) for session, seq in places), _connector=Q.OR)
    rows = all_rows().filter(wanted).values_list("session_id", *ENVELOPE, "payload")
    return [(sessions[row[0]], event_from(row[0], row[1:])) for row in rows] if places else []


def read_events(
    session: Session, after: int = 0, through: int | None = None, **where: Any
) -> Iterator[Event]:
    """Yield events oldest first, a page at a time. `where` is as for `table.select`."""
    if through is not None:
        where["seq__lte"] = through
    while True:
        page = table.select(session.pk, where | {"seq__gt": after}, f"ORDER BY seq LIMIT {PAGE}")
        yield from page
        if len(page) < PAGE:
            return
        after = page[-1].seq


def read_backwards(
    session: Session, through: int, after: int = 0, page_size: int = PAGE, **where: Any
) -> Iterator[Event]:
    """Yield events newest first, reading only as far as the caller iterates."""
    order = f"ORDER BY seq DESC LIMIT {page_size:d}"
    while True:
        page = table.select(session.pk, where | {"seq__gt": after, "seq__lte": through}, order)
        yield from page
        if len(page) < page_size:
            return
        through = page[-1].seq - 1


def get_event(session: Session, seq: int) -> Event:
    found = events_at(session, [seq]) if 0 < seq < 2**63 else []
    if not found:
        raise NotFound(f"The session {session.name} has no event {seq}.")
    return found[0]


def events_at(session: Session, seqs: Sequence[int]) -> list[Event]:
    return table.select(session.pk, {"seq__in": seqs}, "ORDER BY seq")


def events_by_id(session: Session, ids: Sequence[str]) -> dict[str, Event]:
    found = {}
    for start in range(0, len(ids), 900):
        page = table.select(session.pk, {"event_id__in": ids[start : start + 900]})
        found.update({event.event_id: event for event in page})
    return found


def events_of_runs(session: Session, run_ids: Sequence[str], **where: Any) -> list[Event]:
    # Unless it is ordered by run, SQLite walks the whole session instead of the runs' index.
    return table.select(session.pk, {"run_id__in": run_ids, **where}, "ORDER BY run_id, seq")


def first_events_of(session: Session, run_ids: Sequence[str]) -> list[Event]:
    return events_at(session, table.first_seqs(session.pk, run_ids)) if run_ids else []


def hash_at(session: Session, seq: int) -> str:
    """The chain's hash at an event, in hexadecimal."""
    return bytes(rows_of(session).values_list("hash", flat=True).get(seq=seq)).hex()


def head_seq(session: Session) -> int:
    """The newest `seq` in the database, which the `session` object may not have heard of."""
    return table.last_seq(session.pk)


def find_session(name: str) -> Session:
    session = Session.objects.filter(name=name).first() if name.isprintable() else None
    if session is None:
        raise NotFound(f"There is no session {name[:128]!r}.")
    return session
