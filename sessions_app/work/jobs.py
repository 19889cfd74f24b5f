"""Background jobs, stored as rows: queue one, run it under a lease, and retry it if it fails.

A job may run twice, so each handler must be safe to repeat.
"""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime, timedelta

from celery import shared_task
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from sessions_app.db.prepared import current, prepared
from sessions_app.errors import ModelError, Refusal
from sessions_app.masking.mask import mask_text
from sessions_app.models import Job, Session
from sessions_app.values import well_formed
from sessions_app.work.cpu_turns import computing
from sessions_app.work.dispatch import JOBS, RUNS, URGENT, dispatch_task
from sessions_app.work.leases import Lease, claim
from sessions_app.work.thread_limits import ThreadLimit

logger = logging.getLogger(__name__)

Handler = Callable[[Job], None]
Follower = Callable[[Session], None]

MAX_BACKOFF_SECONDS = 600
MAX_FOLLOWED = 500
SOON = timedelta(seconds=10)
TASKS = {URGENT: "run_urgent_job", JOBS: "run_job"}

_handlers: dict[str, Handler] = {}
_followers: list[Follower] = []
_urgent_kinds: set[str] = set()
_thread_limits = {queue: ThreadLimit(settings.HARNESS_WORKERS) for queue in TASKS}


def handler(kind: str, *, queue: str = JOBS) -> Callable[[Handler], Handler]:
    """Register the function that does jobs of this kind. If it raises, the job is retried."""

    def register(function: Handler) -> Handler:
        if kind in _handlers:
            raise ImproperlyConfigured(f"Jobs of the kind {kind!r} have two handlers.")
        _handlers[kind] = function
        if queue == URGENT:
            _urgent_kinds.add(kind)
        return function

    return register


def follower(function: Follower) -> Follower:
    """Register a function to call soon after any session grows, as `LogConsumer.notice` is."""
    if function in _followers:
        raise ImproperlyConfigured(f"The follower {function} is registered twice.")
    _followers.append(function)
    return function


def enqueue(kind: str, subject: object, *, at: datetime | None = None) -> Job:
    """Queue a job to start at `at`, or now. There is one row for each kind and subject.

    A job that is running will run again afterwards, and a failing one keeps its backoff.
    """
    due = at or timezone.now()
    with transaction.atomic(savepoint=False):
        job, created = _lock_or_create(kind, str(subject), due)
        if job.lease_until is not None:
            job.again_at = min(due, job.again_at or due)
            job.save(update_fields=["again_at"])
        elif created or (due < job.due_at and not job.failures):
            if not created:
                job.due_at = due
                job.save(update_fields=["due_at"])
            if at is None:
                queue = URGENT if kind in _urgent_kinds else JOBS
                dispatch_task(TASKS[queue], job.pk, queue)
    return job


def _lock_or_create(kind: str, subject: str, due: datetime) -> tuple[Job, bool]:
    while not (found := _locked_jobs(kind, subject)):
        with suppress(IntegrityError), transaction.atomic():  # Someone else was quicker.
            return Job.objects.create(kind=kind, subject=subject, due_at=due), True
    return found[0], False


@prepared
def _jobs(kind: str, subject: str) -> QuerySet[Job]:
    return Job.objects.filter(kind=kind, subject=subject)


@prepared
def _locked_jobs(kind: str, subject: str) -> QuerySet[Job]:
    return Job.objects.select_for_update().filter(kind=kind, subject=subject)


def is_queued(kind: str, subject: str) -> bool:
    return bool(_jobs(kind, subject))


def jobs_in(queue: str) -> QuerySet[Job]:
    choose = Job.objects.filter if queue == URGENT else Job.objects.exclude
    return choose(kind__in=_urgent_kinds)


def share_threads(queues: Collection[str]) -> None:
    """Divide a worker's threads among its queues. Jobs leave at least half of them to agents."""
    shares = len(TASKS) * 2 if RUNS in queues else len(queues)
    for limit in _thread_limits.values():
        limit.width = max(1, settings.HARNESS_WORKERS // shares)


def follow_logs(put_off: Collection[int] = ()) -> None:
    """Tell the log consumers of each session that has grown, so that they queue their jobs.

    The scheduler calls this, which keeps it off the append path. The sessions with the keys in
    `put_off` are left for a later call.
    """
    for pk in (session.pk for session in _grown() if session.pk not in put_off):
        with transaction.atomic():
            # A long import, or a frozen worker, must not hold up the sweep.
            if not (free := _unless_locked(pk)):
                continue
            [session] = free
            Session.objects.filter(pk=pk).update(grown=False)
            for function in _followers:
                try:
                    with transaction.atomic():
                        function(session)
                except DatabaseError:
                    raise
                except Exception:
                    logger.exception("A follower of %s failed; the others go on.", session.name)


@prepared
def _grown() -> QuerySet[Session]:
    return Session.objects.filter(grown=True).only("pk")[:MAX_FOLLOWED]


@prepared
def _unless_locked(pk: int) -> QuerySet[Session]:
    return Session.objects.select_for_update(no_key=True, skip_locked=True).filter(pk=pk)


def backlog() -> int:
    """Count the work that is under way or about to be. Sessions go first, as they become jobs."""
    grown = Session.objects.filter(grown=True).count()
    return grown + Job.objects.filter(due_at__lte=timezone.now() + SOON).count()


@shared_task(name=TASKS[JOBS])
def run_job(job_id: int) -> None:
    _thread_limits[JOBS].run(_claim, job_id)


@shared_task(name=TASKS[URGENT])
def run_urgent_job(job_id: int) -> None:
    _thread_limits[URGENT].run(_claim, job_id)


def _claim(job_id: int) -> None:
    with computing(), claim(Job.objects.all(), job_id, again_at=None) as lease:
        if lease:
            _work_on(lease)


def _work_on(lease: Lease[Job]) -> None:
    job = lease.row
    try:
        _handlers[job.kind](job)
    except Exception as error:
        foreseen = isinstance(error, Refusal | ModelError)
        logger.warning(
            "The job %s %s failed: %s", job.kind, job.subject, error, exc_info=not foreseen
        )
        backoff = timedelta(seconds=min(2 ** min(job.failures, 10), MAX_BACKOFF_SECONDS))
        lease.release(
            failures=job.failures + 1,
            last_error=mask_text(well_formed(str(error)))[:1000].replace("\0", ""),
            due_at=timezone.now() + backoff,
        )
        return

    with transaction.atomic():
        lease.check()
        job = current(Job, job.pk)
        if job.again_at is None:
            job.delete()
        else:
            lease.release(failures=0, last_error="", due_at=job.again_at, created_at=job.again_at)
