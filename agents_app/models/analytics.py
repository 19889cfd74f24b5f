"""The rollups behind analytics."""

from django.db import models
from django.db.models import Q

from sessions_app.models import Session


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
