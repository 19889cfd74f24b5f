"""Erases payloads: from their rows at once, and then from every file that held them."""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256

from django.db import connection, transaction

from sessions_app.errors import Conflict, Refusal
from sessions_app.log import table
from sessions_app.log.append import all_locked, locked
from sessions_app.log.files import blobs, orphans, segments
from sessions_app.log.files.orphans import PURGE, Upload, UploadSuperseded
from sessions_app.log.files.stores import ARCHIVE, Damaged
from sessions_app.log.read import rows_of
from sessions_app.models import BlobReference, Job, Segment, Session
from sessions_app.work.jobs import enqueue, handler

SECONDS_TO_WAIT_FOR_READERS = 2


def overwrite(session: Session, tombstones: Mapping[int, str]) -> list[int]:
    """Put each text in place of the payload with that `seq`, and return the seqs that changed.

    This touches only the database, so it may share a transaction. It queues a `purge`.
    """
    with locked(session):
        rows = rows_of(session).filter(seq__in=tombstones).unredacted()
        segments_by_seq = dict(rows.order_by("seq").values_list("seq", "segment"))
        if erased := list(segments_by_seq):
            table.write_tombstones(session.pk, {seq: tombstones[seq] for seq in erased})
            Segment.objects.filter(pk__in=set(segments_by_seq.values()) - {None}).update(stale=True)
            references = BlobReference.objects.filter(session=session, seq__in=erased)
            released = set(references.values_list("sha256", flat=True))
            references.delete()
            blobs.drop_unreferenced(released)
            enqueue(PURGE, "")
    return erased


def purge() -> None:
    """Remove what `overwrite` left in files. Call it outside any transaction.

    It does all that it can before it raises a refusal. The queued job tries until it succeeds.
    """
    refusals = []
    for step in (orphans.abandon_uploads, _rewrite_stale_segments, orphans.sweep, _empty_wal):
        try:
            step()
        except Refusal as refusal:
            refusals.append(refusal)
    segments.load.cache_clear()
    if refusals:
        raise refusals[0]


@handler(PURGE)
def _purge(job: Job) -> None:
    purge()


def _rewrite_stale_segments() -> None:
    damaged: dict[str, Damaged] = {}
    stale = Segment.objects.filter(stale=True)
    while segment := stale.exclude(name__in=list(damaged)).first():
        try:
            with suppress(UploadSuperseded):
                _rewrite(segment)
        except Damaged as error:
            if stale.filter(name=segment.name).exists():  # Or another purge has replaced it.
                damaged[segment.name] = error
    if damaged:
        raise next(iter(damaged.values()))


def _rewrite(segment: Segment) -> None:
    """Replace a segment's file with one that has only what is unredacted, for all who share it."""
    unchanged = Segment.objects.filter(name=segment.name)
    sharing = list(unchanged.select_related("session").order_by("pk"))
    if not any(held := [_seqs_in(each) for each in sharing]):
        with transaction.atomic():
            if unchanged.delete()[0]:
                orphans.mark_for_deletion(ARCHIVE, segment.name)
        return

    is_shared = segment.name.startswith(segments.SHARED)
    name = (
        segments.new_shared_name()
        if is_shared
        else segments.new_name(segment.session_id, held[0][0])
    )
    with Upload(name) as upload:
        payloads = segments.load(segment.name, segment.sha256)
        keys = (
            segments.key_in(name, each.session_id, seq)
            for each in sharing
            for seq in _seqs_in(each)
        )
        upload.write(content := segments.encode({key: payloads[key] for key in keys}))
        with all_locked([each.session for each in sharing]):
            if [_seqs_in(each) for each in sharing] != held:
                raise UploadSuperseded
            emptied = [each.pk for each, seqs in zip(sharing, held, strict=True) if not seqs]
            unchanged.filter(pk__in=emptied).delete()
            checksum = sha256(content).hexdigest()
            if not unchanged.update(name=name, sha256=checksum, size=len(content), stale=False):
                raise UploadSuperseded
            upload.keep()
            orphans.mark_for_deletion(ARCHIVE, segment.name)


def _seqs_in(segment: Segment) -> list[int]:
    rows = rows_of(segment.session).filter(seq__range=(segment.first_seq, segment.last_seq))
    return list(rows.filter(segment=segment).order_by("seq").values_list("seq", flat=True))


def _empty_wal() -> None:
    """Truncate SQLite's write-ahead log, which keeps old copies of pages that were zeroed."""
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        usual = cursor.execute("PRAGMA busy_timeout").fetchone()[0]
        # Writers wait for as long as this does.
        cursor.execute(f"PRAGMA busy_timeout = {SECONDS_TO_WAIT_FOR_READERS * 1000}")
        try:
            busy = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual:d}")
    if busy:
        raise Conflict(
            "The database is too busy for its write-ahead log to be emptied.", code="database_busy"
        )
