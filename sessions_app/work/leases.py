"""Leases on rows, which keep one worker at a time on each, whatever the broker loses or repeats."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from sessions_app.db.prepared import current, prepared, prepared_update
from sessions_app.masking import known_secrets
from sessions_app.models import Leased, Work
from sessions_app.work.bulkheads import NoRoom, set_suspect

logger = logging.getLogger(__name__)
Row = TypeVar("Row", bound=Leased)
WorkRow = TypeVar("WorkRow", bound=Work)

SUSPECT_AFTER = 2
"""Crashes in a row. From then on it works apart from other suspects, so only one gets the blame."""
MAX_CRASHES = 3

winding_down = threading.Event()
"""Set when this process is to stop. It then claims nothing, and releases runs between turns."""
_leases: set["Lease[Any]"] = set()


class LeaseLost(Exception):
    """The lease expired or was revoked. The worker must stop, and write nothing more."""


@dataclass(frozen=True, eq=False)
class Lease(Generic[WorkRow]):
    row: WorkRow
    _reported: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def keeps_crashing(self) -> bool:
        """Whether the work should be set aside, rather than tried again."""
        return self.row.crashes >= MAX_CRASHES

    def check(self) -> None:
        """Raise if the lease is lost. In a transaction this locks the row until the commit."""
        if_leased = _if_leased(type(self.row), lock=connection.in_atomic_block)
        if not if_leased(self.row.pk, self.row.generation, timezone.now()):
            raise LeaseLost

    def update(self, **changes: Any) -> None:
        if not self._mine().update(**changes):
            raise LeaseLost

    def release(self, **changes: Any) -> None:
        self.update(lease_until=None, **{"crashes": 0, "waiting_for": "", **changes})

    def note_progress(self) -> None:
        """Forget the crashes and the wait so far, since the work has got past where it was."""
        if self.row.crashes or self.row.waiting_for:
            self.update(crashes=0, waiting_for="")
            self.row.crashes, self.row.waiting_for = 0, ""
            set_suspect(False)

    def renew(self) -> bool:
        """Extend the lease from when the write happens, which may be after a wait for the lock."""
        return bool(self._mine().update(lease_until=Now() + _length()))

    def claim_report(self) -> bool:
        """Take on, once, the task of seeing that this lease's lapse is not counted as a crash."""
        return self._reported.acquire(blocking=False)

    def report_alive(self) -> None:
        """Keep a lapse from counting as a crash, since this worker was only slow or frozen."""
        if not self.claim_report():
            return  # The worker and its renewing thread may both notice.
        rows = type(self.row)._default_manager.filter(pk=self.row.pk)
        mine = rows.filter(generation=self.row.generation)
        if not mine.filter(lease_until__lte=shared_now()).update(lease_until=None):
            taken_over = rows.filter(generation__gt=self.row.generation, crashes__gt=0)
            taken_over.update(crashes=F("crashes") - 1)

    def _mine(self) -> QuerySet[WorkRow]:
        rows = type(self.row)._default_manager
        return leased(rows.filter(pk=self.row.pk, generation=self.row.generation))


def shared_now(local: datetime | None = None) -> Any:
    """The current time, for a query.

    Hosts disagree about it, so on PostgreSQL the database says.
    """
    return Now() if connection.vendor == "postgresql" else local or timezone.now()


def leased(rows: QuerySet[Row], now: datetime | None = None) -> QuerySet[Row]:
    return rows.filter(lease_until__gt=shared_now(now))


def claimable(rows: QuerySet[Row], now: datetime | None = None) -> QuerySet[Row]:
    free = Q(lease_until=None) | Q(lease_until__lte=shared_now(now))
    return rows.filter(free, due_at__lte=now or timezone.now())


@cache
def _if_leased(model: type[Any], *, lock: bool) -> Callable[[int | str, int, datetime], list[Any]]:
    rows = model._default_manager.only("pk")
    rows = rows.select_for_update() if lock else rows
    return prepared(
        lambda pk, generation, now: leased(rows.filter(pk=pk, generation=generation), now)
    )


@contextmanager
def claim(
    rows: QuerySet[WorkRow], pk: int | str, **changes: Any
) -> Iterator[Lease[WorkRow] | None]:
    """Lease the row if it is among `rows`, due and free, and renew the lease until the end.

    Pass the same `rows` each time, and the statement is compiled only once.
    """
    known_secrets.refresh()
    lease = None if winding_down.is_set() else _take(rows, pk, changes)
    if lease is None:
        yield None
        return

    _leases.add(lease)
    finished = threading.Event()
    threading.Thread(target=_keep_alive, args=(lease, finished), daemon=True).start()
    try:
        yield lease
    except NoRoom as full:
        row, server = lease.row, " and ".join(sorted(full.place.servers))
        since = row.due_at if row.waiting_for == server else timezone.now()
        try:
            lease.release(waiting_for=server, due_at=since, crashes=F("crashes"))
        except LeaseLost:
            lease.report_alive()
        raise
    except LeaseLost:
        logger.info("Lost the lease on %s %s.", rows.model.__name__, pk)
        lease.report_alive()
    finally:
        finished.set()
        _leases.discard(lease)


def holds_any() -> bool:
    return bool(_leases)


def give_back_all() -> None:
    """Release this process's leases as it exits, so that nobody waits for them to expire."""
    for lease in _leases.copy():
        with suppress(LeaseLost):
            lease.release(crashes=F("crashes"))


def revoke_all(rows: QuerySet[Row]) -> None:
    """Expire the leases on these rows. For start-up, when their workers are known to be dead."""
    rows.exclude(lease_until=None).update(lease_until=shared_now())


def _take(rows: QuerySet[WorkRow], pk: int | str, changes: dict[str, Any]) -> Lease[WorkRow] | None:
    with transaction.atomic():
        # Conditions on a join go in a subquery, which is not read again after a lock wait.
        before = _locking(rows.model)(pk)
        if not before:
            return None
        is_taken_over = before[0].lease_until is not None
        crashes = before[0].crashes + (is_taken_over and not _is_alive_here(before[0]))
        if not _taking(rows, _length(), *changes.items())(pk, crashes, timezone.now()):
            return None
        # In the transaction, so that a suspect which must wait has no lease for a crash to find.
        set_suspect(SUSPECT_AFTER <= crashes < MAX_CRASHES)
        if is_taken_over:
            logger.warning("Taking over %s %s, whose worker stopped.", rows.model.__name__, pk)
        return Lease(current(rows.model, pk))


@lru_cache(maxsize=8)
def _taking(
    rows: QuerySet[Any], length: timedelta, *changes: tuple[str, Any]
) -> Callable[[int | str, int, datetime], int]:
    def take(pk: int | str, crashes: int, now: datetime) -> tuple[QuerySet[Any], dict[str, Any]]:
        lease = {"generation": F("generation") + 1, "lease_until": shared_now(now) + length}
        return claimable(rows.filter(pk=pk), now), lease | {"crashes": crashes} | dict(changes)

    return prepared_update(take)


def _is_alive_here(row: Work) -> bool:
    """Whether the row's last worker is a thread of this process, too starved to say so itself."""
    mine = (it for it in _leases.copy() if (it.row, it.row.generation) == (row, row.generation))
    return any(lease.claim_report() for lease in mine)


@cache
def _locking(model: type[Any]) -> Callable[[int | str], list[Work]]:
    return prepared(lambda pk: model._default_manager.select_for_update(no_key=True).filter(pk=pk))


def next_expiry() -> Any:
    return shared_now() + _length()


def _length() -> timedelta:
    return timedelta(seconds=settings.HARNESS_LEASE_SECONDS)


def _keep_alive(lease: Lease[WorkRow], finished: threading.Event) -> None:
    while not finished.wait(settings.HARNESS_LEASE_SECONDS / 4):
        try:
            if not lease.renew():
                if not finished.is_set():
                    lease.report_alive()
                return
        except Exception:
            logger.warning("Could not renew a lease.", exc_info=True)
        finally:
            connection.close()
