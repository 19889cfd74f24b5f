"""Carries out a stored plan. Each step is a short transaction, and is safe to repeat."""

import time
from collections.abc import Iterator
from contextlib import suppress

from django.db import DatabaseError
from django.db.models import QuerySet
from django.utils import timezone

from agents_app.events import SettingsChanged
from agents_app.loop.end import cancel_run
from agents_app.rehearsal.erasure import rehearsed_from
from agents_app.runs.queue import active_run
from agents_app.setup.versions import erase_old_versions
from harness_site.models import Redaction
from harness_site.redaction.copies import with_copies
from harness_site.redaction.places import BATCH, Place, by_session, events_in, in_batches
from harness_site.redaction.remnants import clear_answers, clear_files, clear_rows
from memory_app.erasure import end_sightings, erase_memories, erase_revisions, erase_scope
from memory_app.learning.extraction import skip_to
from sessions_app.errors import Conflict, Refusal
from sessions_app.log.append import append, locked
from sessions_app.log.erasure import overwrite
from sessions_app.log.event import Event
from sessions_app.log.files.stores import Damaged
from sessions_app.log.payloads import Instructions, Redacted
from sessions_app.log.read import head_seq, rows_of
from sessions_app.log.tombstones import record_of, tombstone
from sessions_app.models import EventRow, Job, Session
from sessions_app.search.indexing import unindex
from sessions_app.work import jobs

JOB = "redact"
FORGOTTEN = "forgotten-"
"""How the name of a forgotten user's session begins."""


def carry_out(redaction: Redaction) -> None:
    """Erase all that a redaction names, outside any transaction. Note any problem on it."""
    try:
        _erase_places(redaction)
        for session in redaction.sessions.all():
            _erase_session(redaction, session)
        erase_memories(redaction.memories)
        erase_revisions(redaction.revisions)
        if redaction.scope:
            erase_scope(redaction.scope)
        clear_answers()
        # The scope goes before the files are cleared, or they would keep the user's id.
        _note(redaction, scope="")
        clear_files()
    except (Refusal, DatabaseError) as error:
        _note(redaction, problem=str(error))
        raise
    _note(redaction, problem="", finished_at=timezone.now())


def erase_events(session: Session, events: list[Event], *, actor: str, reason: str = "") -> None:
    """Put tombstones in place of the payloads, and record that, in one transaction."""
    tombstones = {event.seq: tombstone(_fetched(event)) for event in events}
    with locked(session):
        if not (erased := overwrite(session, tombstones)):
            return
        append(session, record_of({seq: tombstones[seq] for seq in erased}, reason), actor=actor)
        clear_rows(session, events)
        end_sightings(session, events, head_seq(session))
        # Cancelling withdraws the run's approvals, and stops a worker that has read the words.
        run = active_run(session)
        if run and any(e.run_id == run.id or e.seq > run.after_seq for e in events):
            cancel_run(run, actor=actor)


def _fetched(event: Event) -> Event:
    """Load an event's payload. If its segment is damaged use an empty one, so erasing goes on."""
    try:
        event.stored  # noqa: B018
    except Damaged:
        event.stored = "{}"
    return event


def _erase_places(redaction: Redaction) -> None:
    """Erase the named events, then any copies that were made meanwhile, until there are none."""
    done: set[Place] = set()
    fresh = set(map(Place._make, redaction.events))
    while fresh:
        for session, seqs in by_session(fresh):
            for events in in_batches(session, seqs):
                if any(isinstance(e.body, Instructions | SettingsChanged) for e in events):
                    erase_old_versions(session.agent)
                erase_events(session, events, actor=redaction.actor, reason=redaction.reason)
            unindex(session, seqs)
        done |= fresh
        if fresh := with_copies(done) - done:
            _note(redaction, events=sorted(done | fresh))


def _erase_session(redaction: Redaction, session: Session) -> None:
    if run := active_run(session):
        with suppress(Conflict):  # It has just ended by itself.
            cancel_run(run, actor=redaction.actor)
    skip_to(session, head_seq(session))
    for events in in_batches(session, _seqs(_unerased(session))):
        started = time.monotonic()
        erase_events(session, events, actor=redaction.actor, reason=redaction.reason)
        # SQLite has no queue for its lock: other writers get it only while it lies free.
        time.sleep((time.monotonic() - started) / 2)
    unindex(session)
    for rehearsal, events in events_in(map(Place._make, rehearsed_from(session, 1))):
        erase_events(rehearsal, events, actor=redaction.actor, reason=redaction.reason)


def _unerased(session: Session) -> QuerySet[EventRow]:
    return rows_of(session).unredacted().exclude(event_type=Redacted.event_type)


def _seqs(rows: QuerySet[EventRow]) -> Iterator[int]:
    seqs, after = rows.order_by("seq").values_list("seq", flat=True), 0
    while page := list(seqs.filter(seq__gt=after)[:BATCH]):
        yield from page
        after = page[-1]


def _note(redaction: Redaction, **changes: object) -> None:
    Redaction.objects.filter(pk=redaction.pk).update(**changes)
    redaction.refresh_from_db()


@jobs.follower
def _notice_latecomers(session: Session) -> None:
    """Queue a forgotten session's redaction again, since a late reply can still reach it."""
    if session.name.startswith(FORGOTTEN):
        for redaction in Redaction.objects.filter(sessions=session).exclude(finished_at=None):
            jobs.enqueue(JOB, redaction.pk)


@jobs.handler(JOB)
def _finish(job: Job) -> None:
    redaction = Redaction.objects.get(pk=job.subject)
    has_latecomers = any(_unerased(session).exists() for session in redaction.sessions.all())
    if has_latecomers:
        _note(redaction, finished_at=None)
    if not redaction.finished_at:
        carry_out(redaction)
