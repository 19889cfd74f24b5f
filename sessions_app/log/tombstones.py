"""What a redacted event holds in place of its payload, and how that is known to be honest.

A tombstone is a payload of the event's own type with only its structure left, so whatever reads
the log goes on working. The row keeps its digest and hash and loses its salt. Since the chain then
no longer covers what the row holds, a later REDACTED event names the tombstone and its digest.
"""

from collections.abc import Iterable, Mapping
from hashlib import sha256

from sessions_app.log import chain, table
from sessions_app.log.event import REDACTED_KEY, Event
from sessions_app.log.payloads import REDACTION, Redacted
from sessions_app.log.read import head_seq, read_events
from sessions_app.models import Session
from sessions_app.values import dumps


def tombstone(event: Event) -> str:
    """The text that replaces an event's payload: its structure, or nothing of an unknown type.

    The mark comes first, because the database's trigger looks for it there.
    """
    structure = event.body.blank(event.payload) if event.body else {}
    return dumps({REDACTED_KEY: True} | structure)


def record_of(tombstones: Mapping[int, str], reason: str) -> Redacted:
    digests = tuple(_digest(stored).hex() for stored in tombstones.values())
    return Redacted(seqs=tuple(tombstones), digests=digests, reason=reason)


def redactions_after(session: Session, seq: int) -> Iterable[Redacted]:
    for event in read_events(session, seq, slot=REDACTION):
        # A row that was put in beyond the head is outside the chain, and vouches for nothing.
        if isinstance(event.body, Redacted) and event.seq <= head_seq(session):
            yield event.body


def is_redacted_since(session: Session, seq: int) -> bool:
    """Whether a redaction follows event `seq`. If so, what was read then must not be stored."""
    return bool(table.select(session.pk, {"seq__gt": seq, "slot": REDACTION}, "LIMIT 1"))


def latest_redaction(session: Session) -> str:
    """Return the id of the session's latest redaction, or nothing if it has had none."""
    found = table.select(session.pk, {"slot": REDACTION}, "ORDER BY seq DESC LIMIT 1")
    return found[0].event_id if found else ""


def inherited(source: Session, at: int) -> list[Redacted]:
    """The records that a fork at event `at` would lack, for tombstones that it does copy."""
    records = []
    for record in redactions_after(source, at):
        if copied := {seq: digest for seq, digest in record.entries if seq <= at}:
            changes = {"seqs": tuple(copied), "digests": tuple(copied.values())}
            records.append(record.model_copy(update=changes))
    return records


class PayloadCheck:
    """Checks the payloads of one log, in order."""

    def __init__(self) -> None:
        self._unrecorded: dict[int, bytes] = {}

    def accepts(self, event: Event, salt: bytes, digest: bytes) -> bool:
        """Whether a payload fits its digest. A tombstone passes, but a REDACTED must name it."""
        if not salt and event.redacted:
            self._unrecorded[event.seq] = _digest(event.stored)
        elif chain.payload_digest(salt, event.stored) != digest:
            return False
        if event.slot == REDACTION and isinstance(event.body, Redacted):
            self._strike(event.body)
        return True

    def first_unrecorded(self, later: Iterable[Redacted] = ()) -> int | None:
        """The first tombstone that no redaction names, counting those made `later`."""
        for record in later:
            self._strike(record)
        return min(self._unrecorded, default=None)

    def _strike(self, record: Redacted) -> None:
        for seq, digest in record.entries:
            if seq in self._unrecorded and self._unrecorded[seq].hex() == digest:
                del self._unrecorded[seq]


def _digest(stored: str) -> bytes:
    return sha256(stored.encode()).digest()
