"""What became of each delivery to a webhook."""

from typing import TypeAlias

from django.db import models
from django.db.models import Q
from django.utils import timezone

from agents_app.models.agents import Agent
from sessions_app.models import Session


class DeliveryOutcome(models.TextChoices):
    TAKEN = "taken"
    WAITING = "waiting"
    FILTERED = "filtered"
    REPEAT = "repeat"
    REFUSED = "refused"


class Delivery(models.Model):
    """It holds nothing of the payload. One that is taken, or waits for a run, is in the log."""

    Outcome: TypeAlias = DeliveryOutcome

    agent = models.ForeignKey(Agent, models.CASCADE, db_index=False, related_name="deliveries")
    webhook = models.CharField(max_length=64)
    received_at = models.DateTimeField(default=timezone.now)
    outcome = models.CharField(max_length=16, choices=Outcome.choices)
    detail = models.TextField(blank=True)
    session = models.ForeignKey(Session, models.PROTECT, null=True, related_name="+")
    seq = models.BigIntegerField(null=True)
    key = models.CharField(max_length=64, null=True, help_text="A digest of what a repeat shares.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "webhook", "key"], condition=~Q(key=None), name="delivery_once"
            )
        ]
        indexes = [
            models.Index(fields=["agent", "webhook", "received_at"], name="delivery_by_time"),
            models.Index(fields=["agent", "webhook", "outcome"], name="delivery_by_outcome"),
        ]
