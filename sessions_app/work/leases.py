"""One worker at a time on a row, whatever the broker loses or repeats."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from sessions_app.models import Leased

logger = logging.getLogger(__name__)
Row = TypeVar("Row", bound=Leased)


class LeaseLost(Exception):
    """The lease expired or was revoked. The worker must stop, and write nothing more."""


@dataclass(frozen=True)
class Lease(Generic[Row]):
    row: Row

    def check(self) -> None:
        """Inside a transaction this also holds the row, so the lease lasts until the commit."""
        mine = self._mine().select_for_update() if connection.in_atomic_block else self._mine()
        if not list(mine.values_list("pk")):
            raise LeaseLost

    def release(self, **changes: Any) -> None:
        if not self._mine().update(lease_until=None, **changes):
            raise LeaseLost

    def renew(self) -> bool:
        return bool(self._mine().update(lease_until=_next_expiry()))

    def _mine(self) -> QuerySet[Row]:
        return type(self.row)._default_manager.filter(
            pk=self.row.pk, generation=self.row.generation, lease_until__gt=timezone.now()
        )


def claimable(rows: QuerySet[Row]) -> QuerySet[Row]:
    now = timezone.now()
    return rows.filter(Q(lease_until=None) | Q(lease_until__lte=now), due_at__lte=now)


@contextmanager
def claim(rows: QuerySet[Row], pk: object, **changes: Any) -> Iterator[Lease[Row] | None]:
    """Lease the row if it is among `rows`, due and free, and renew the lease until the end."""
    with transaction.atomic():
        won = claimable(rows.filter(pk=pk)).update(
            generation=F("generation") + 1, lease_until=_next_expiry(), **changes
        )
        lease = Lease(rows.model._default_manager.get(pk=pk)) if won else None
    if lease is None:
        yield None
        return

    finished = threading.Event()
    threading.Thread(target=_keep_alive, args=(lease, finished), daemon=True).start()
    try:
        yield lease
    except LeaseLost:
        logger.info("Lost the lease on %s %s.", rows.model.__name__, pk)
    finally:
        finished.set()


def revoke_all(rows: QuerySet[Row]) -> None:
    """For start-up, when the workers that held these leases are known to be dead."""
    rows.exclude(lease_until=None).update(lease_until=None)


def _next_expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.HARNESS_LEASE_SECONDS)


def _keep_alive(lease: Lease[Row], finished: threading.Event) -> None:
    while not finished.wait(settings.HARNESS_LEASE_SECONDS / 4):
        try:
            if not lease.renew():
                return
        except DatabaseError:
            logger.warning("Could not renew a lease.", exc_info=True)
        finally:
            connection.close()
