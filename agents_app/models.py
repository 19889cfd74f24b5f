"""Agents, their runs, and what waits for a person."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.stored import load_definition
from sessions_app.log.event import new_id
from sessions_app.models import Leased, Session


class Agent(models.Model):
    name = models.CharField(max_length=64, unique=True)
    stored_definition = models.TextField(editable=False)
    paused = models.BooleanField(default=False)
    pause_reason = models.TextField(blank=True)
    next_run_at = models.DateTimeField(null=True, blank=True)
    overdue = models.BooleanField(default=False, help_text="Its lateness needs no further alert.")

    def __str__(self) -> str:
        return self.name

    @property
    def definition(self) -> AgentDefinition:
        return load_definition(self.stored_definition)

    @property
    def actor(self) -> str:
        return f"agent:{self.name}"

    @property
    def main_session(self) -> Session:
        return Session.objects.get(name=self.name)


class Version(models.Model):
    """An agent's definition as one change left it. It may hold secrets, so it is not in the log."""

    agent = models.ForeignKey(Agent, models.CASCADE, db_index=False, related_name="versions")
    number = models.PositiveIntegerField()
    stored_definition = models.TextField(editable=False)
    actor = models.CharField(max_length=200)
    from_file = models.BooleanField(help_text="It was applied on the server, not by a form or API.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="version_once")]

    @property
    def definition(self) -> AgentDefinition:
        return load_definition(self.stored_definition)


class Run(Leased):
    """One waking of an agent. The row schedules the work; what the run did is in the log."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        WAITING = "waiting"
        DONE = "done"
        SKIPPED = "skipped"
        FAILED = "failed"
        CANCELLED = "cancelled"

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

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["session"], condition=Q(finished_at=None), name="one_run_at_a_time"
            )
        ]
        indexes = [models.Index(fields=["session", "created_at"], name="run_by_session")]


class Approval(models.Model):
    """A call that waits for a person: to be allowed, or to have its unknown outcome settled."""

    class Kind(models.TextChoices):
        PERMISSION = "permission"
        OUTCOME = "outcome"

    class Status(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        DENIED = "denied"
        EXPIRED = "expired"
        WITHDRAWN = "withdrawn"
        SETTLED = "settled"

    id = models.CharField(primary_key=True, max_length=36, default=new_id)
    run = models.ForeignKey(Run, models.PROTECT, related_name="approvals")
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
    alerted = models.JSONField(default=list, help_text="The levels that have had their alert.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "day"], name="spend_per_day")]


class Watch(models.Model):
    """How far an agent has read a session whose events can wake it."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    source = models.CharField(max_length=128, db_index=True)
    seq = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "source"], name="watch_once")]


class Waypoint(models.Model):
    """A history that passed through the gateway, as a hash. Only an index: it may be lost."""

    class State(models.TextChoices):
        OPEN = "open"
        FAILED = "failed"
        PASSED = "passed"

    session = models.ForeignKey(Session, models.CASCADE, db_index=False, related_name="+")
    request_seq = models.BigIntegerField()
    mark = models.CharField(max_length=16, help_text="Of the request's history, or of it answered.")
    exchange = models.CharField(max_length=16, null=True, help_text="Of a reply and its prompt.")
    state = models.CharField(max_length=8, choices=State.choices, default=State.OPEN)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["mark", "state"], name="waypoint_by_mark"),
            models.Index(fields=["session", "state"], name="waypoint_by_session"),
            models.Index(fields=["session", "mark"], name="waypoint_attempts"),
            models.Index(
                fields=["exchange", "session"],
                condition=Q(exchange__isnull=False),
                name="waypoint_by_exchange",
            ),
        ]


class Rollup(models.Model):
    """What an agent's events came to in one minute or hour. Derived from the log."""

    agent = models.CharField(max_length=64, help_text="Or * for all agents together.")
    span = models.IntegerField(help_text="In seconds.")
    start = models.BigIntegerField(help_text="In seconds since the epoch.")
    tally = models.TextField()

    class Meta:
        db_table = "rollup"
        constraints = [
            models.UniqueConstraint(fields=["agent", "span", "start"], name="rollup_once")
        ]


class RollupCursor(models.Model):
    """How much of a session the rollups hold."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    seq = models.BigIntegerField(default=0, help_text="Every event up to this one is counted.")
    head = models.BigIntegerField(default=0, help_text="The log is known to reach this far.")
    pending = models.TextField(default="{}", help_text="Calls and feedback not yet answered.")
    resting_until = models.DateTimeField(null=True, blank=True, help_text="After a failed read.")

    class Meta:
        db_table = "rollup_cursor"
        indexes = [
            models.Index(
                fields=["session"], condition=Q(seq__lt=models.F("head")), name="rollup_behind"
            )
        ]
