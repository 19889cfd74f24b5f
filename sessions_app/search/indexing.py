"""Indexes each session's log for history search and global search, off the append path.

A session's passages are numbered in order, so that neighbours have neighbouring keys. A batch
commits together with the cursor, and only if the cursor is still where the batch began; any number
of jobs and searches may therefore index one session at once.
"""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from django.db import DatabaseError, connection, transaction

from sessions_app.db.failures import is_for_lack_of_room
from sessions_app.db.prepared import current
from sessions_app.log.event import Event
from sessions_app.log.payloads import ToolCall, ToolResult
from sessions_app.log.preview import preview
from sessions_app.log.read import events_at, head_seq, read_events
from sessions_app.models import Job, Session
from sessions_app.search import global_index
from sessions_app.search.index import IndexEntry, TextIndex, text_index
from sessions_app.search.labels import Labeller
from sessions_app.search.passages import passages, whole_text
from sessions_app.search.terms import index_terms
from sessions_app.work import jobs
from sessions_app.work.consumers import LogConsumer

JOB = "index"
STEPS_PER_BATCH = 250
BATCHES_PER_JOB = 40
HISTORY_TOOLS = frozenset({"search_history", "read_event"})
PASSAGES_PER_ENTRY = 32
"""A long event gets several global entries, since a `tsvector` holds only a megabyte."""
TOLD_TO_PEOPLE = frozenset({"MODEL_CALL", "RUN_ENDED", "WARNING", "APPROVAL_REQUESTED"})
"""No model reads these, so its history leaves them out. People look for their errors."""
_OPEN_CURSOR = "INSERT INTO search_cursor VALUES (%s, 0, 0, 0) ON CONFLICT DO NOTHING"


class IndexCursor(NamedTuple):
    seq: int = 0
    """Every event up to this one is indexed."""
    part: int = 0
    """So are this many passages of the next."""
    passages: int = 0
    """How many the session has in the index."""


class IndexStep(NamedTuple):
    cursor: IndexCursor
    """Where indexing stands after this step."""
    passage: IndexEntry | None
    listing: IndexEntry | None


def history_index() -> TextIndex:
    return text_index("search_passage")


def read_cursor(session: Session) -> IndexCursor:
    with connection.cursor() as sql:
        sql.execute(
            "SELECT seq, part, passages FROM search_cursor WHERE session_id = %s", [session.pk]
        )
        return IndexCursor(*sql.fetchone() or ())


def catch_up(session: Session, batches: int = BATCHES_PER_JOB) -> bool:
    """Index at most this many batches, and say whether that reached the end of the log."""
    head, cursor = head_seq(session), read_cursor(session)
    steps = _steps(session, cursor, head)
    for _ in range(batches):
        if cursor.seq >= head:
            break
        batch = list(islice(steps, STEPS_PER_BATCH))
        reached = batch[-1].cursor if batch else cursor._replace(seq=head, part=0)
        if _commit(session, cursor, reached, batch):
            cursor = reached
        else:
            cursor = read_cursor(session)
            steps = _steps(session, cursor, head)
    return cursor.seq >= head


def catch_up_to_read(session: Session, batches: int) -> bool:
    """Catch up before a search. On a full disk, the search makes do with what is indexed."""
    try:
        return catch_up(session, batches)
    except DatabaseError as failure:
        if not is_for_lack_of_room(failure):
            raise
        return False


def drop_index() -> None:
    """Start again from an empty index, which the background jobs will fill."""
    # TRUNCATE waits for the batches in flight, whose new cursors a DELETE would not see.
    empty = "TRUNCATE" if connection.vendor == "postgresql" else "DELETE FROM"
    with transaction.atomic(), connection.cursor() as sql:
        sql.execute(f"{empty} search_cursor")
        for index in (history_index(), global_index.global_index()):
            index.drop()
            index.create()
    Session.objects.filter(last_seq__gt=0).update(grown=True)


def unindex(session: Session, seqs: Collection[int] | None = None) -> None:
    """Remove the words of these redacted events, or of all. Their labels still find them."""
    with transaction.atomic(), connection.cursor() as sql:
        sql.execute(_OPEN_CURSOR, [session.pk])
        # Skipping a key stops any batch that read the events before they were redacted.
        sql.execute(
            "UPDATE search_cursor SET passages = passages + 1 WHERE session_id = %s", [session.pk]
        )
        history_index().remove(range(session.pk << 32, (session.pk + 1) << 32), seqs)
        global_index.remove(session, seqs)
        if seqs is None:
            # However many there are, the jobs will index their labels again.
            sql.execute(
                "UPDATE search_cursor SET seq = 0, part = 0 WHERE session_id = %s", [session.pk]
            )
            jobs.enqueue(JOB, session.pk)
        else:
            _index_labels_again(session, seqs)


def _index_labels_again(session: Session, seqs: Collection[int]) -> None:
    labeller, reached = Labeller(session), read_cursor(session).seq
    passed = sorted(seq for seq in seqs if seq <= reached)
    for start in range(0, len(passed), STEPS_PER_BATCH):
        events = events_at(session, passed[start : start + STEPS_PER_BATCH])
        global_index.add([global_index.entry_for(session, e, labeller.labels(e)) for e in events])


class SearchConsumer(LogConsumer):
    """Indexes new events. It keeps none from the archive: the archiver calls `catch_up` first."""

    kind = JOB

    def consume(self, job: Job) -> None:
        if not catch_up(current(Session, int(job.subject))):
            jobs.enqueue(JOB, job.subject)


def _steps(session: Session, start: IndexCursor, head: int) -> Iterator[IndexStep]:
    """Yield the index entries from `start` on: a step for each passage and each event's end."""
    _, done, count = start
    labeller = Labeller(session)
    for event in read_events(session, start.seq, head):
        text = whole_text(event) if _is_original(event) and not event.redacted else ""
        gathered = labels = labeller.labels(event)
        if event.event_type in TOLD_TO_PEOPLE and not event.redacted:
            gathered |= index_terms(preview(event)[: 1000 * PASSAGES_PER_ENTRY])

        # After a break in mid-event, the global entry under way is gathered again from its start.
        nth = done // PASSAGES_PER_ENTRY
        for part, passage in islice(enumerate(passages(text), 1), nth * PASSAGES_PER_ENTRY, None):
            terms, listing = index_terms(passage), None
            gathered |= terms
            if part % PASSAGES_PER_ENTRY == 0:
                listing = global_index.entry_for(session, event, gathered, nth)
                gathered, nth = labels, nth + 1
            if part > done:
                count += 1
                entry = IndexEntry(session.pk << 32 | count, event.seq, terms)
                yield IndexStep(IndexCursor(event.seq - 1, part, count), entry, listing)
        done = 0
        last = global_index.entry_for(session, event, gathered, nth)
        yield IndexStep(IndexCursor(event.seq, 0, count), None, last)


def _is_original(event: Event) -> bool:
    """Whether to index its text. History look-ups only repeat it, and would crowd it out."""
    match event.body:
        case ToolCall(name=name):
            return name not in HISTORY_TOOLS
        case ToolResult(paged=paged):
            return not paged
        case body:
            return body is not None and body.searchable


def _commit(session: Session, start: IndexCursor, end: IndexCursor, steps: list[IndexStep]) -> bool:
    with transaction.atomic(), connection.cursor() as sql:
        sql.execute(_OPEN_CURSOR, [session.pk])
        sql.execute(
            "UPDATE search_cursor SET seq = %s, part = %s, passages = %s"
            " WHERE session_id = %s AND seq = %s AND part = %s AND passages = %s",
            [*end, session.pk, *start],
        )
        if not sql.rowcount:
            return False
        history_index().add(session.pk, [step.passage for step in steps if step.passage])
        global_index.add([step.listing for step in steps if step.listing])
    return True
