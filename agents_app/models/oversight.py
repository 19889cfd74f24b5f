"""What waits for a person, and what counts against a budget."""

from typing import TypeAlias

from django.db import models
from django.db.models import Q
from django.utils import timezone

from agents_app.models.agents import Agent
from agents_app.models.runs import Run
from sessions_app.log.event import new_id
from sessions_app.models import Session


class ApprovalKind(models.TextChoices):
    PERMISSION = "permission"
    OUTCOME = "outcome"


class ApprovalStatus(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    SETTLED = "settled"


class Approval(models.Model):
    """A call that waits for a person: to be allowed, or to have its unknown outcome settled."""

    Kind: TypeAlias = ApprovalKind
    Status: TypeAlias = ApprovalStatus

    id = models.CharField(primary_key=True, max_length=36, default=new_id)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="+")
    session = models.ForeignKey(Session, models.PROTECT, related_name="+")
    # A call that is held at the gateway has no run of the console's.
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="approvals")
    kind = models.CharField(max_length=16, choices=Kind.choices)
    status = models.CharField(max_length=16, choices=Status.choices, default=Status.PENDING)
    tool = models.CharField(max_length=64)
    request_seq = models.BigIntegerField(help_text="The event that holds the arguments and reason.")
    decision_seq = models.BigIntegerField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [models.Index(fields=["status", "created_at"], name="approval_inbox")]


class Alert(models.Model):
    """Something that a person should know. While it is open, a repeat only raises `count`."""

    agent = models.ForeignKey(Agent, models.PROTECT, related_name="alerts")
    session = models.ForeignKey(Session, models.PROTECT, related_name="+")
    seq = models.BigIntegerField(help_text="The event that holds its text.")
    key = models.CharField(max_length=64, help_text="A digest of what makes two alerts the same.")
    count = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(default=timezone.now)
    last_raised_at = models.DateTimeField(default=timezone.now)
    acknowledged_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "key"], condition=Q(acknowledged_at=None), name="one_open_alert"
            )
        ]


class Spend(models.Model):
    """What an agent's model calls came to on one day of its time zone. Derived from the log."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    day = models.DateField()
    tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(default=0)
    estimated = models.BooleanField(
        db_default=False, default=False, help_text="Some call came without a count."
    )
    alerted = models.JSONField(default=list, help_text="The levels that have had their alert.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "day"], name="spend_per_day")]
