"""Follows each session's log into the search index, off the append path.

A session's passages are numbered in order, so that neighbours have neighbouring keys. A batch
commits together with the cursor, and only if the cursor is still where the batch began; any
number of jobs and searches may therefore index one session at once.
"""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from django.db import connection, transaction

from sessions_app.log.event import Event
from sessions_app.log.payloads import ToolCall, ToolResult
from sessions_app.log.read import head_seq, read_events
from sessions_app.models import Job, Session
from sessions_app.search.index import Entry, TextIndex, text_index
from sessions_app.search.passages import passages, whole_text
from sessions_app.search.terms import terms_of
from sessions_app.work import jobs

JOB = "index"
STEPS_PER_BATCH = 250
BATCHES_PER_JOB = 40
HISTORY_TOOLS = frozenset({"search_history", "read_event"})
_OPEN_CURSOR = "INSERT INTO search_cursor VALUES (%s, 0, 0, 0) ON CONFLICT DO NOTHING"


class Cursor(NamedTuple):
    seq: int = 0
    """Every event up to this one is indexed."""
    part: int = 0
    """So are this many passages of the next."""
    passages: int = 0
    """How many the session has in the index."""


def history_index() -> TextIndex:
    return text_index("search_passage")


def read_cursor(session: Session) -> Cursor:
    with connection.cursor() as sql:
        sql.execute(
            "SELECT seq, part, passages FROM search_cursor WHERE session_id = %s", [session.pk]
        )
        return Cursor(*sql.fetchone() or ())


def catch_up(session: Session, batches: int = BATCHES_PER_JOB) -> bool:
    """Index at most this many batches, and say whether that reached the end of the log."""
    head, cursor = head_seq(session), read_cursor(session)
    steps = _steps(session, cursor, head)
    for _ in range(batches):
        if cursor.seq >= head:
            break
        batch = list(islice(steps, STEPS_PER_BATCH))
        reached = batch[-1][0] if batch else cursor._replace(seq=head, part=0)
        if _commit(session, cursor, reached, [entry for _, entry in batch if entry]):
            cursor = reached
        else:
            cursor = read_cursor(session)
            steps = _steps(session, cursor, head)
    return cursor.seq >= head


def drop_index() -> None:
    """Start again from an empty index, which the background jobs will fill."""
    # TRUNCATE waits for the batches in flight, whose new cursors a DELETE would not see.
    empty = "TRUNCATE" if connection.vendor == "postgresql" else "DELETE FROM"
    index = history_index()
    with transaction.atomic(), connection.cursor() as sql:
        sql.execute(f"{empty} search_cursor")
        index.drop()
        index.create()
    Session.objects.filter(last_seq__gt=0).update(grown=True)


def unindex(session: Session, seqs: Collection[int] | None = None) -> None:
    """Remove these events, or all, from the index once they are redacted."""
    with transaction.atomic(), connection.cursor() as sql:
        sql.execute(_OPEN_CURSOR, [session.pk])
        # Skipping a key stops any batch that read the events before they were redacted.
        sql.execute(
            "UPDATE search_cursor SET passages = passages + 1 WHERE session_id = %s", [session.pk]
        )
        history_index().remove(range(session.pk << 32, (session.pk + 1) << 32), seqs)


@jobs.follower
def _ask_for_indexing(session: Session) -> None:
    jobs.enqueue(JOB, session.pk)


@jobs.handler(JOB)
def _index(job: Job) -> None:
    if not catch_up(Session.objects.get(pk=job.subject)):
        jobs.enqueue(JOB, job.subject)


def _steps(session: Session, start: Cursor, head: int) -> Iterator[tuple[Cursor, Entry | None]]:
    """A step for each passage and for the end of each event, with the cursor that follows it."""
    _, done, count = start
    for event in read_events(session, start.seq, head):
        text = whole_text(event) if _is_original(event) and not event.redacted else ""
        for part, passage in islice(enumerate(passages(text), 1), done, None):
            count += 1
            entry = Entry(session.pk << 32 | count, event.seq, terms_of(passage))
            yield Cursor(event.seq - 1, part, count), entry
        done = 0
        yield Cursor(event.seq, 0, count), None


def _is_original(event: Event) -> bool:
    """Looking something up repeats it, and the copies would crowd out what was looked for."""
    match event.body:
        case ToolCall(name=name):
            return name not in HISTORY_TOOLS
        case ToolResult(paged=paged):
            return not paged
        case body:
            return body is not None and body.searchable


def _commit(session: Session, start: Cursor, end: Cursor, entries: list[Entry]) -> bool:
    with transaction.atomic(), connection.cursor() as sql:
        sql.execute(_OPEN_CURSOR, [session.pk])
        sql.execute(
            "UPDATE search_cursor SET seq = %s, part = %s, passages = %s"
            " WHERE session_id = %s AND seq = %s AND part = %s AND passages = %s",
            [*end, session.pk, *start],
        )
        if not sql.rowcount:
            return False
        history_index().add(session.pk, entries)
    return True
