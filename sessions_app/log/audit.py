"""Who changed what, and when: a reserved session in the same hash-chained log."""

from typing import Any

from django.db import transaction

from sessions_app.log.append import append
from sessions_app.log.registry import Payload, register
from sessions_app.models import AUDIT_LOG, Session
from sessions_app.values import JsonObject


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
