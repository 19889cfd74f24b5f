"""Runs, and the watches that start them."""

from typing import TypeAlias

from django.db import models
from django.db.models import Q
from django.utils import timezone

from agents_app.models.agents import Agent
from sessions_app.log.event import new_id
from sessions_app.models import Session, Work


# Not nested in `Run`, since the API's schema knows a class by its bare name.
class RunStatus(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Run(Work):
    """One waking of an agent. The row schedules the work; what the run did is in the log."""

    Status: TypeAlias = RunStatus
    ACTIVE = (Status.QUEUED, Status.RUNNING, Status.WAITING)

    id = models.CharField(primary_key=True, max_length=36, default=new_id)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="runs")
    session = models.ForeignKey(Session, models.PROTECT, related_name="+")
    status = models.CharField(max_length=16, choices=Status.choices, default=Status.QUEUED)
    trigger = models.CharField(max_length=16)
    correlation_id = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)
    failures = models.PositiveIntegerField(default=0, help_text="In a row, in its session.")

    after_seq = models.BigIntegerField(default=0, help_text="It answers input after this.")
    wake_seq = models.BigIntegerField(default=0, help_text="It does not end before reading this.")
    trigger_seq = models.BigIntegerField(default=0, help_text="If unread, another run follows.")
    depth = models.PositiveIntegerField(default=0, help_text="Agents in the chain that woke it.")
    blocked_since = models.DateTimeField(null=True, blank=True, help_text="Awaiting a summary.")
    cancelled_by = models.CharField(max_length=200, blank=True)
    encrypted_arguments = models.TextField(blank=True, help_text="Of open calls, where masked.")
    open_request = models.TextField(blank=True, help_text="A model call that is not logged yet.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["session"], condition=Q(finished_at=None), name="one_run_at_a_time"
            )
        ]
        indexes = [models.Index(fields=["session", "created_at"], name="run_by_session")]

    @property
    def is_pending_retry(self) -> bool:
        """Whether it retries a failed run, and no worker has claimed it yet."""
        return self.trigger == "retry" and self.generation == 0


class Watch(models.Model):
    """How far an agent has read a session whose events can wake it."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    source = models.CharField(max_length=128, db_index=True)
    seq = models.BigIntegerField()
    all_since = models.DateTimeField(
        null=True, help_text="On a main session: from when its agent's other sessions are watched."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "source"], name="watch_once")]
