"""Work that waits in rows. Celery only carries their ids."""

from django.db import models
from django.utils import timezone


class Leased(models.Model):
    """A row that one worker at a time may work on."""

    due_at = models.DateTimeField(default=timezone.now)
    lease_until = models.DateTimeField(null=True, blank=True)
    generation = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True


class Work(Leased):
    """A run or a job: a row that is due until a worker has done it."""

    waiting_for = models.TextField(
        blank=True,
        default="",
        db_default="",
        help_text="A server that has had its share.",
    )
    crashes = models.PositiveIntegerField(
        default=0, db_default=0, help_text="Workers in a row that stopped while they held it."
    )

    class Meta:
        abstract = True


class Job(Work):
    """Background work of one kind on one subject. The row is deleted when the work is done."""

    kind = models.CharField(max_length=64)
    subject = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)
    failures = models.PositiveIntegerField(default=0)
    last_error = models.TextField(blank=True)
    is_set_aside = models.BooleanField(
        default=False, db_default=False, help_text="It is not run until a person says so."
    )
    again_at = models.DateTimeField(
        null=True, blank=True, help_text="Set when the job is asked for while it is running."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "subject"], name="job_once")]
        indexes = [models.Index(fields=["due_at"], name="job_due")]
