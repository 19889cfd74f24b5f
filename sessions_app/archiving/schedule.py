"""The daily job that archives."""

import logging
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from sessions_app.archiving.archive import Archiver
from sessions_app.log.append import CONSOLE
from sessions_app.models import Job
from sessions_app.work import jobs

logger = logging.getLogger(__name__)

JOB = "archive"
EVERY = timedelta(days=1)


def schedule_archiving() -> None:
    """Queue the daily job if it is not queued. Its row outlives restarts, so none postpones it."""
    if settings.HARNESS_ARCHIVE_DAILY and not jobs.is_queued(JOB, ""):
        jobs.enqueue(JOB, "", at=timezone.now() + EVERY)


@jobs.handler(JOB)
def _archive(job: Job) -> None:
    if settings.HARNESS_ARCHIVE_DAILY:
        Archiver(settings.HARNESS_ARCHIVE_AFTER, actor=CONSOLE, report=logger.warning).run()
