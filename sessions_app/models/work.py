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


class Job(Leased):
    """Background work of one kind on one subject. The row is deleted when the work is done."""

    kind = models.CharField(max_length=64)
    subject = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)
    failures = models.PositiveIntegerField(default=0)
    last_error = models.TextField(blank=True)
    again_at = models.DateTimeField(
        null=True, blank=True, help_text="Set when the job is asked for while it is running."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "subject"], name="job_once")]
        indexes = [models.Index(fields=["due_at"], name="job_due")]
