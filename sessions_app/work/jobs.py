"""Background jobs, stored as rows: queue one, run it under a lease, and retry it if it fails.

A job may run twice, so each handler must be safe to repeat.
"""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

from celery import shared_task
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from sessions_app import hooks
from sessions_app.db.prepared import current, prepared
from sessions_app.db.writes import delete, insert, update
from sessions_app.errors import ModelError, Refusal
from sessions_app.masking.mask import mask_text
from sessions_app.models import Job, Session
from sessions_app.values import well_formed
from sessions_app.work.bulkheads import JOBS_LANE, RESERVED_LANE, URGENT_LANE, Lane, work_in
from sessions_app.work.cpu_turns import computing
from sessions_app.work.dispatch import JOBS, URGENT, dispatch_task
from sessions_app.work.leases import MAX_CRASHES, Lease, claim

logger = logging.getLogger(__name__)

Handler = Callable[[Job], None]
Follower = Callable[[Session], None]

MAX_BACKOFF_SECONDS = 600
MAX_FOLLOWED = 500
SOON = timedelta(seconds=10)
LANE_TASKS = {
    RESERVED_LANE: "run_reserved_job",
    URGENT_LANE: "run_urgent_job",
    JOBS_LANE: "run_job",
}
SET_ASIDE = f"Set aside: the console stopped {MAX_CRASHES} times in a row while it ran this job."

_handlers: dict[str, Handler] = {}
_followers: list[Follower] = []
_lanes: dict[str, Lane] = {}


def handler(
    kind: str, *, queue: str = JOBS, reserved: bool = False
) -> Callable[[Handler], Handler]:
    """Register the function that does jobs of this kind. If it raises, the job is retried.

    A `reserved` job is urgent, and has threads that no run or other job can take.
    """

    def register(function: Handler) -> Handler:
        if kind in _handlers:
            raise ImproperlyConfigured(f"Jobs of the kind {kind!r} have two handlers.")
        _handlers[kind] = function
        if reserved or queue == URGENT:
            _lanes[kind] = RESERVED_LANE if reserved else URGENT_LANE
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
            update(Job, {"pk": job.pk}, again_at=job.again_at)
        elif created or (due < job.due_at and not job.failures):
            if not created:
                job.due_at = due
                update(Job, {"pk": job.pk}, due_at=due)
            if at is None:
                lane = _lanes.get(kind, JOBS_LANE)
                dispatch_task(LANE_TASKS[lane], job.pk, lane.queue)
    return job


def _lock_or_create(kind: str, subject: str, due: datetime) -> tuple[Job, bool]:
    while not (found := _locked_jobs(kind, subject)):
        with suppress(IntegrityError), transaction.atomic():  # Someone else was quicker.
            return insert(Job(kind=kind, subject=subject, due_at=due)), True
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
    """The queue's jobs, apart from those that were set aside."""
    jobs = Job.objects.filter(is_set_aside=False)
    return (jobs.filter if queue == URGENT else jobs.exclude)(kind__in=list(_lanes))


def jobs_of(lane: Lane) -> QuerySet[Job]:
    others = [kind for kind, its_lane in _lanes.items() if its_lane is not lane]
    return jobs_in(lane.queue).exclude(kind__in=others)


def follow_logs(put_off: Collection[int] = ()) -> None:
    """Tell the log consumers of each session that has grown, so that they queue their jobs.

    The scheduler calls this, which keeps it off the append path. The sessions with the keys in
    `put_off` are left for a later call.
    """
    for pk in sorted(pk for pk in _grown() if pk not in put_off):
        with transaction.atomic():
            # A long import, or a frozen worker, must not hold up the sweep.
            if not (free := _unless_locked(pk)):
                continue
            [session] = free
            update(Session, {"pk": pk}, grown=False, recency=session.last_timestamp)
            for function in _followers:
                try:
                    with transaction.atomic():
                        function(session)
                except DatabaseError:
                    raise
                except Exception:
                    logger.exception("A follower of %s failed; the others go on.", session.name)


@prepared
def _grown() -> QuerySet[Session, int]:
    """Draw a sweep's sessions at random, or those that never stop growing would take every turn."""
    grown = Session.objects.filter(grown=True).order_by("?")
    return grown.values_list("pk", flat=True)[:MAX_FOLLOWED]


@prepared
def _unless_locked(pk: int) -> QuerySet[Session]:
    return Session.objects.select_for_update(no_key=True, skip_locked=True).filter(pk=pk)


def backlog() -> int:
    """Count the work that is under way or about to be. Sessions go first, as they become jobs."""
    grown = Session.objects.filter(grown=True).count()
    return grown + Job.objects.filter(due_at__lte=timezone.now() + SOON, is_set_aside=False).count()


@shared_task(name=LANE_TASKS[JOBS_LANE])
def run_job(job_id: int) -> None:
    work_in(JOBS_LANE, _claim, job_id)


@shared_task(name=LANE_TASKS[URGENT_LANE])
def run_urgent_job(job_id: int) -> None:
    work_in(URGENT_LANE, _claim, job_id)


@shared_task(name=LANE_TASKS[RESERVED_LANE])
def run_reserved_job(job_id: int) -> None:
    work_in(RESERVED_LANE, _claim, job_id)


@cache
def _active() -> QuerySet[Job]:
    return Job.objects.filter(is_set_aside=False)


def _claim(job_id: int) -> None:
    with computing(), claim(_active(), job_id, again_at=None) as lease:
        if lease and lease.keeps_crashing:
            _set_aside(lease)
        elif lease:
            _work_on(lease)


def _set_aside(lease: Lease[Job]) -> None:
    logger.error("The job %s %s: %s", lease.row.kind, lease.row.subject, SET_ASIDE)
    hooks.job_set_aside(job=lease.row)  # First, so that a crash in between repeats the alert.
    lease.release(is_set_aside=True, failures=lease.row.failures + 1, last_error=SET_ASIDE)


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
            delete(job)
        else:
            lease.release(failures=0, last_error="", due_at=job.again_at, created_at=timezone.now())
