"""Moves payloads to the archive. Each is written, read back, and only then removed."""

import gzip
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from hashlib import sha256

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from sessions_app.archiving.keeping import archivable, has_ended, is_finished_with
from sessions_app.errors import Conflict
from sessions_app.log.append import all_locked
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
SHARED_SESSIONS = 50
SHARED_CHARS = 250_000
"""Sessions that have ended share a file of this size, if each takes under a quarter of it."""


@dataclass(frozen=True)
class _Part:
    """The events of one session that go into a file."""

    session: Session
    seqs: list[int]
    chars: int
    ended_at: int = 0
    """The session's last `seq`, if it has ended."""
    is_last: bool = False
    """Whether no later pass need look at the session, unless it grows."""

    @property
    def rows(self) -> EventRows:
        return rows_of(self.session).filter(seq__in=self.seqs).in_database().unredacted()


@dataclass
class Moved:
    events: int = 0
    segments: int = 0
    blobs: int = 0
    bytes_before: int = 0
    bytes_after: int = 0


class Archiver:
    """One pass over the sessions that may have something to move. Any number may run at once."""

    def __init__(self, older_than: float, *, actor: str, report: Callable[[str], None]) -> None:
        """`older_than` is in seconds. `report` is told of what had to be left as it is."""
        self.moved = Moved()
        self._older_than = older_than
        self._before = time.time_ns() - int(older_than * 1e9)
        self._actor = actor
        self._report = report
        self._has_started = False
        self._short: list[_Part] = []

    def run(self) -> Moved:
        orphans.abandon_uploads()
        self._sweep()
        for pk in list(self._unfinished().order_by("pk").values_list("pk", flat=True)):
            self._visit(pk, may_share=True)
        self._archive_short()
        for digest in list(_blobs_of_archived_events().values_list("pk", flat=True)):
            try:
                self._archive_blob(digest)
            except Damaged as error:
                self._report(str(error))
        self._sweep()
        if self._has_started:
            audit(self._actor, "archive.finished", **asdict(self.moved))
        return self.moved

    def _unfinished(self) -> QuerySet[Session]:
        old = all_rows().filter(session=OuterRef("pk"), timestamp__lt=self._before)
        return Session.objects.filter(archived_through__lt=F("last_seq")).filter(Exists(old))

    def _visit(self, pk: int, *, may_share: bool) -> None:
        session = Session.objects.get(pk=pk)
        try:
            while True:
                with suppress(UploadSuperseded):
                    return self._archive_session(session, may_share)
                session.refresh_from_db()
        except Damaged as error:
            self._report(f"{session.name} was passed over. {error}")

    def _archive_session(self, session: Session, may_share: bool) -> None:
        ended_at = session.last_seq if has_ended(session, self._before) else 0
        is_final = bool(ended_at) and is_finished_with(session, self._before)
        rows = archivable(session, self._before, is_over=bool(ended_at)).order_by("seq")
        seqs, chars = _next_segment(rows)
        # Or the indexer would have to fetch it all back.
        while seqs and not catch_up(session):
            pass
        if is_final and not seqs:
            Session.objects.filter(pk=session.pk).update(archived_through=ended_at)
        while seqs:
            following = _next_segment(rows.filter(seq__gt=seqs[-1]))
            part = _Part(session, seqs, chars, ended_at, is_final and not following[0])
            if may_share and part.is_last and chars < SHARED_CHARS / 4:
                self._share(part)
            else:
                self._archive_parts([part])
            (seqs, chars), may_share = following, False

    def _share(self, part: _Part) -> None:
        self._short.append(part)
        chars = sum(each.chars for each in self._short)
        if len(self._short) >= SHARED_SESSIONS or chars >= SHARED_CHARS:
            self._archive_short()

    def _archive_short(self) -> None:
        parts, self._short = self._short, []
        try:
            if parts:
                self._archive_parts(parts)
        except (UploadSuperseded, Damaged):
            for part in parts:
                self._visit(part.session.pk, may_share=False)

    def _archive_parts(self, parts: list[_Part]) -> None:
        self._start()
        own_name = segments.new_name(parts[0].session.pk, parts[0].seqs[0])
        with Upload(segments.new_shared_name() if parts[1:] else own_name) as upload:
            payloads = {
                segments.key_in(upload.name, part.session.pk, seq): stored
                for part in parts
                for seq, stored in part.rows.stored_by_seq().items()
            }
            upload.write(content := segments.encode(payloads))
            file = {"name": upload.name, "sha256": sha256(content).hexdigest()}
            with all_locked([part.session for part in parts]):
                for part in parts:
                    _move(part, **file, size=len(content))
                upload.keep()
        self.moved.events += len(payloads)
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


def _move(part: _Part, **file: object) -> None:
    """Point the rows at their file, under the session's lock."""
    session, seqs = part.session, part.seqs
    if part.ended_at and session.last_seq != part.ended_at:
        raise UploadSuperseded  # It has been taken up again.
    segment = Segment.objects.create(session=session, first_seq=seqs[0], last_seq=seqs[-1], **file)
    if part.rows.move_to(segment) != len(seqs):
        raise UploadSuperseded  # By another archiver, or by a redaction.
    if part.ended_at:
        # Short of its end, so that the next pass comes back for the rest.
        through = part.ended_at if part.is_last else min(seqs[-1], part.ended_at - 1)
        behind = Session.objects.filter(pk=session.pk, archived_through__lt=through)
        behind.update(archived_through=through)


def _next_segment(rows: EventRows) -> tuple[list[int], int]:
    """Return its seqs, and the characters of their payloads."""
    seqs, total = [], 0
    for seq, chars in rows[:SEGMENT_EVENTS].sizes():
        seqs.append(seq)
        if (total := total + chars) >= SEGMENT_CHARS:
            break
    return seqs, total


def _blobs_of_archived_events() -> QuerySet[Blob]:
    """The blobs in blob storage that no event in the database points to."""
    in_database = all_rows().in_database().filter(session=OuterRef("session"), seq=OuterRef("seq"))
    needed = BlobReference.objects.filter(Exists(in_database), sha256=OuterRef("pk"))
    return Blob.objects.filter(~Exists(needed), removed=False)
