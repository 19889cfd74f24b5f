"""Moves payloads to the archive. Each is written, read back, and only then removed."""

import gzip
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from hashlib import sha256

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from sessions_app.archiving.keeping import archivable
from sessions_app.errors import Conflict
from sessions_app.log.append import locked
from sessions_app.log.audit import audit
from sessions_app.log.files import blobs, orphans, segments
from sessions_app.log.files.orphans import Upload, UploadSuperseded
from sessions_app.log.files.stores import Damaged
from sessions_app.log.read import rows_of
from sessions_app.log.rows import EventRows, all_rows
from sessions_app.models import Blob, BlobReference, Segment, Session
from sessions_app.search.indexing import catch_up

SEGMENT_EVENTS = 1_000
SEGMENT_CHARS = 1_000_000
"""Reading one archived event costs fetching its whole segment."""


@dataclass
class Moved:
    events: int = 0
    segments: int = 0
    blobs: int = 0
    bytes_before: int = 0
    bytes_after: int = 0


class Archiver:
    """One pass over every session but the audit log. Any number may run at once."""

    def __init__(self, older_than: float, *, actor: str, report: Callable[[str], None]) -> None:
        """`older_than` is in seconds. `report` is told of what had to be left as it is."""
        self.moved = Moved()
        self._older_than = older_than
        self._before = time.time_ns() - int(older_than * 1e9)
        self._actor = actor
        self._report = report
        self._has_started = False

    def run(self) -> Moved:
        orphans.abandon_uploads()
        self._sweep()
        for pk in list(Session.objects.order_by("pk").values_list("pk", flat=True)):
            try:
                self._archive_session(session := Session.objects.get(pk=pk))
            except Damaged as error:
                self._report(f"{session.name} was passed over. {error}")
        for digest in list(_blobs_of_archived_events().values_list("pk", flat=True)):
            try:
                self._archive_blob(digest)
            except Damaged as error:
                self._report(str(error))
        self._sweep()
        if self._has_started:
            audit(self._actor, "archive.finished", **asdict(self.moved))
        return self.moved

    def _archive_session(self, session: Session) -> None:
        rows = archivable(session, self._before).order_by("seq")
        after = 0
        while seqs := _next_segment(rows.filter(seq__gt=after)):
            # Or the indexer would have to fetch it all back.
            while not after and not catch_up(session):
                pass
            with suppress(UploadSuperseded):
                self._archive_events(session, seqs)
                after = seqs[-1]

    def _archive_events(self, session: Session, seqs: list[int]) -> None:
        self._start()
        rows = rows_of(session).filter(seq__in=seqs).in_database().unredacted()
        with Upload(segments.new_name(session.pk, seqs[0])) as upload:
            payloads = rows.stored_by_seq()
            upload.write(content := segments.encode(payloads))
            with locked(session):
                segment = Segment.objects.create(
                    session=session,
                    first_seq=seqs[0],
                    last_seq=seqs[-1],
                    name=upload.name,
                    sha256=sha256(content).hexdigest(),
                    size=len(content),
                )
                if rows.move_to(segment) != len(seqs):
                    raise UploadSuperseded  # By another archiver, or by a redaction.
                upload.keep()
        self.moved.events += len(seqs)
        self.moved.segments += 1
        self.moved.bytes_before += sum(len(text.encode()) for text in payloads.values())
        self.moved.bytes_after += len(content)

    def _archive_blob(self, digest: str) -> None:
        with transaction.atomic():
            blobs.drop_unreferenced([digest])  # Written again for an append that never came.
        self._start()
        still_due = _blobs_of_archived_events().filter(pk=digest)
        name = f"blobs/{digest[:2]}/{digest}-{secrets.token_hex(8)}.gz"
        with suppress(UploadSuperseded), Upload(name) as upload:
            if not still_due.exists():
                raise UploadSuperseded
            whole = blobs.get(digest)
            upload.write(content := gzip.compress(whole, compresslevel=6, mtime=0))
            with transaction.atomic():
                [blob] = blobs.lock([digest])
                if not still_due.exists():
                    raise UploadSuperseded
                upload.keep()
                blobs.remove(blob, archived_as=name)
            self.moved.blobs += 1
            self.moved.bytes_before += len(whole)
            self.moved.bytes_after += len(content)

    def _start(self) -> None:
        """Audit the pass before its first move, so that one which is cut short is on record too."""
        if not self._has_started:
            audit(self._actor, "archive.started", older_than_seconds=self._older_than)
            self._has_started = True

    def _sweep(self) -> None:
        with suppress(Conflict):  # A backup is being written. The next pass will do it.
            orphans.sweep()


def _next_segment(rows: EventRows) -> list[int]:
    seqs, room = [], SEGMENT_CHARS
    for seq, chars in rows[:SEGMENT_EVENTS].sizes():
        seqs.append(seq)
        if (room := room - chars) <= 0:
            break
    return seqs


def _blobs_of_archived_events() -> QuerySet[Blob]:
    """The blobs in blob storage that no event in the database points to."""
    in_database = all_rows().in_database().filter(session=OuterRef("session"), seq=OuterRef("seq"))
    needed = BlobReference.objects.filter(Exists(in_database), sha256=OuterRef("pk"))
    return Blob.objects.filter(~Exists(needed), removed=False)
