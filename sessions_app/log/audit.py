"""Who changed what, and when: a reserved session in the same hash-chained log."""

import logging
import threading
import time
from datetime import UTC, datetime
from typing import Any

from django.db import DatabaseError, connection, transaction

from sessions_app.db.failures import is_for_lack_of_room
from sessions_app.log.append import append
from sessions_app.log.registry import Payload, register
from sessions_app.models import AUDIT_LOG, Session
from sessions_app.values import JsonObject

logger = logging.getLogger(__name__)

RETRY_SECONDS = 2


@register
class Audited(Payload):
    event_type = "AUDIT"
    inline_chars = None

    action: str
    """An area and what was done, as in `token.revoked`."""
    subject: str = ""
    details: JsonObject = {}

    def listed_details(self) -> list[tuple[str, str]]:
        return [
            (name, ", ".join(map(str, value)) if isinstance(value, list) else str(value))
            for name, value in self.details.items()
            if value not in ("", [], None)
        ]


def audit_log() -> Session:
    return Session.with_audit_log.get_or_create(name=AUDIT_LOG)[0]


def audit(actor: str, action: str, subject: object = "", **details: Any) -> None:
    """Add an entry to the audit log, in the transaction of the change and after its other locks.

    The audit log is never redacted, so name things here and do not quote them.
    """
    with transaction.atomic():
        entry = Audited(action=action, subject=str(subject), details=details)
        append(audit_log(), entry, actor=actor)


def audit_export(actor: str, action: str, subject: object = "", **details: Any) -> None:
    """Audit an export, which a full disk must not stop: that is just when one is needed.

    The entry then goes to the process's log, and to the audit log if room is made before the
    process ends.
    """
    try:
        audit(actor, action, subject, **details)
    except DatabaseError as failure:
        if not is_for_lack_of_room(failure):
            raise
        logger.warning("The audit log has no room for %s by %s: %r", action, actor, str(subject))
        details["happened_at"] = datetime.now(UTC).isoformat(timespec="seconds")
        _late_writer.submit(actor, action, subject, details)


class _LateWriter:
    """Writes entries in order, in one thread that keeps trying and ends when none is left."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[tuple[str, str, object, JsonObject]] = []

    def submit(self, actor: str, action: str, subject: object, details: JsonObject) -> None:
        with self._lock:
            self._waiting.append((actor, action, subject, details))
            if len(self._waiting) == 1:
                threading.Thread(target=self._write, name="audit", daemon=True).start()

    def _write(self) -> None:
        while True:
            actor, action, subject, details = self._waiting[0]
            try:
                audit(actor, action, subject, **details)
            except Exception as failure:
                if not is_for_lack_of_room(failure):
                    logger.exception("The audit log's entry for %s waits on.", action)
                time.sleep(RETRY_SECONDS)
                continue
            finally:
                connection.close()
            with self._lock:
                del self._waiting[0]
                if not self._waiting:
                    return


_late_writer = _LateWriter()
