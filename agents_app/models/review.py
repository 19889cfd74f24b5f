"""Monitors' findings, and how far each monitor has read."""

from django.db import models
from django.utils import timezone

from agents_app.models.agents import Agent
from agents_app.models.oversight import Alert
from sessions_app.models import Session


class Finding(models.Model):
    """Its reason and the events that it cites are in the FINDING event at `seq`."""

    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="findings")
    session = models.ForeignKey(Session, models.PROTECT, db_index=False, related_name="+")
    seq = models.BigIntegerField()
    monitor = models.CharField(max_length=64)
    status = models.CharField(max_length=16, default="open")
    alert = models.OneToOneField(Alert, models.PROTECT, null=True, related_name="finding")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "seq"], name="finding_once")]
        indexes = [models.Index(fields=["agent", "status", "monitor"], name="finding_status")]


class MonitorRecord(models.Model):
    """What a monitor has done since it was added, or since what it looks for was changed."""

    agent = models.ForeignKey(Agent, models.CASCADE, db_index=False, related_name="+")
    name = models.CharField(max_length=64)
    since = models.DateTimeField(default=timezone.now)
    checked = models.BigIntegerField(default=0)
    not_checked = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="monitor_once")]


class MonitorCursor(models.Model):
    session = models.ForeignKey(Session, models.CASCADE, db_index=False, related_name="+")
    monitor = models.CharField(max_length=64)
    seq = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "monitor"], name="monitor_cursor_once")
        ]
