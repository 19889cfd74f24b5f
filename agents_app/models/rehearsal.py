"""Cases, and the rehearsals that try a change on them."""

from typing import TypeAlias

from django.db import models
from django.urls import reverse
from django.utils import timezone

from agents_app.models.agents import Agent
from sessions_app.log.event import new_id
from sessions_app.models import Session


class Case(models.Model):
    """A past step, and what should happen there."""

    agent = models.ForeignKey(Agent, models.CASCADE, db_index=False, related_name="cases")
    key = models.CharField(max_length=36, default=new_id, help_text="Its id, also in a file.")
    session = models.ForeignKey(Session, models.PROTECT, related_name="+")
    seq = models.BigIntegerField()
    first = models.BigIntegerField(help_text="The oldest event of its request's history.")
    last = models.BigIntegerField(help_text="The newest event of its run.")
    earlier = models.JSONField(default=list, help_text="What else its request is built from.")
    name = models.CharField(max_length=200)
    expect = models.TextField(blank=True, help_text="A condition in CEL.")
    question = models.TextField(blank=True, help_text="For a judge, whose yes is a pass.")
    actor = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "key"], name="case_once")]


class RehearsalStatus(models.TextChoices):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Rehearsal(models.Model):
    """One try of a change. Its words are in its session, where redaction reaches them."""

    Status: TypeAlias = RehearsalStatus

    id = models.CharField(primary_key=True, max_length=36, default=new_id)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="rehearsals")
    session = models.OneToOneField(Session, models.PROTECT, related_name="rehearsal")
    candidate = models.CharField(max_length=64, help_text="A digest of the definition it tries.")
    has_change = models.BooleanField(help_text="If not, only the agent as it is is tried.")
    repeats = models.PositiveSmallIntegerField()
    trials = models.PositiveIntegerField()
    trials_done = models.PositiveIntegerField(default=0)
    status = models.CharField(max_length=16, choices=Status.choices, default=Status.RUNNING)
    error = models.TextField(blank=True)
    actor = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    def get_absolute_url(self) -> str:
        return reverse("rehearsal", args=[self.pk])

    @property
    def sides(self) -> tuple[str, ...]:
        return ("before", "after") if self.has_change else ("before",)


class ComparisonOutcome(models.TextChoices):
    """In the order in which a result lists them. `changed` and `unchanged` are for samples."""

    WORSE = "worse"
    NOT_JUDGED = "not_judged", "Not judged"
    CHANGED = "changed"
    BETTER = "better"
    SAME = "same"
    UNCHANGED = "unchanged"


class Comparison(models.Model):
    """One step of a rehearsal, before and after the change: a case, or a sample of recent steps."""

    Outcome: TypeAlias = ComparisonOutcome

    rehearsal = models.ForeignKey(Rehearsal, models.CASCADE, related_name="comparisons")
    source = models.ForeignKey(Session, models.PROTECT, related_name="+")
    seq = models.BigIntegerField()
    last = models.BigIntegerField(help_text="The newest event of the source that it may read.")
    case_key = models.CharField(max_length=36, blank=True, help_text="Empty for a sample.")
    expectation_seq = models.BigIntegerField(help_text="In the rehearsal's session.")
    outcome = models.CharField(max_length=16, choices=Outcome.choices, blank=True)
    verdicts = models.JSONField(default=dict, help_text="For each side, those of its trials.")

    @property
    def trial_ids(self) -> dict[str, str]:
        """Map the run id of each trial to its side. The sides take turns."""
        repeats, sides = range(1, self.rehearsal.repeats + 1), self.rehearsal.sides
        return {f"{self.pk}-{side}-{n}": side for n in repeats for side in sides}
