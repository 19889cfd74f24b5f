"""What the Sessions page sorts and filters by. All of it is derived from the log."""

from django.db import models
from django.db.models import F, Q

from sessions_app.models.log import Session

SORTED_COLUMNS = (
    *("attention", "active_at", "agent", "user", "title", "turns", "tokens", "cost"),
    *("duration", "signals", "findings", "rating", "tags", "reviewed"),
)


class SessionStats(models.Model):
    """A session's figures, as far as event `seq`. The columns repeat `state`, for their indexes."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    seq = models.BigIntegerField(db_default=-1)
    head = models.BigIntegerField(help_text="The log is known to reach this far.")
    reported = models.BigIntegerField(db_default=0, help_text="Analytics has signals up to here.")
    version = models.BigIntegerField(db_default=0, help_text="A stale reading is not stored.")
    resting_until = models.DateTimeField(null=True, blank=True, help_text="After a failed read.")
    state = models.TextField(db_default="{}")

    attention = models.FloatField(db_default=0)
    active_at = models.BigIntegerField(db_default=0)
    agent = models.CharField(max_length=64)
    user = models.CharField(max_length=128, db_default="")
    title = models.CharField(max_length=200, db_default="")
    turns = models.BigIntegerField(db_default=0)
    length = models.BigIntegerField(db_default=0)
    tokens = models.BigIntegerField(db_default=0)
    cost = models.FloatField(db_default=0)
    duration = models.FloatField(db_default=0)
    signals = models.BigIntegerField(db_default=0)
    findings = models.BigIntegerField(db_default=0)
    rating = models.CharField(max_length=4, db_default="")
    tags = models.CharField(max_length=200, db_default="")
    reviewed = models.BooleanField(db_default=False)

    class Meta:
        db_table = "session_stats"
        indexes = [
            models.Index(fields=["session"], condition=Q(seq__lt=F("head")), name="stats_behind"),
            *(models.Index(fields=[c, "session"], name=f"stats_{c}") for c in SORTED_COLUMNS),
        ]


class SessionLabel(models.Model):
    """One of a session's tags, signals, or pairs of its client's metadata."""

    stats = models.ForeignKey(SessionStats, models.CASCADE, related_name="labels")
    key = models.CharField(max_length=80)
    value = models.CharField(max_length=200)

    class Meta:
        db_table = "session_label"
        constraints = [models.UniqueConstraint(fields=["key", "value", "stats"], name="label_once")]
