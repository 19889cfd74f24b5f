"""Sessions and their events. Only `sessions_app.log` knows how an event row is encoded."""

from datetime import UTC, datetime

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Q
from django.urls import reverse

AUDIT_LOG = "_audit"
"""No other session's name starts with an underscore."""
JUST_NOW = 2**63 - 1
NEWEST_FIRST = ("-recency", "-last_timestamp", "-pk")
"""Orders sessions by their last event, without sorting them all."""


class WithoutAuditLog(models.Manager["Session"]):
    """Hides the audit log, so that no list, search, export or write reaches it unasked."""

    def get_queryset(self) -> models.QuerySet["Session"]:
        return super().get_queryset().exclude(name=AUDIT_LOG)


class Session(models.Model):
    name = models.CharField(max_length=128, unique=True)
    title = models.CharField(max_length=200, blank=True)
    agent = models.CharField(max_length=64, blank=True, db_index=True)
    user = models.CharField(max_length=128, blank=True, db_index=True)
    model = models.CharField(max_length=64, blank=True, help_text="Replaces the agent's model.")
    paused = models.BooleanField(default=False)
    forked_from = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="+")
    forked_at = models.BigIntegerField(null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    archived_through = models.BigIntegerField(
        db_default=0, default=0, help_text="Even its context is archived, up to this event."
    )
    expired = models.BooleanField(
        db_default=False, default=False, help_text="Erased at the end of its retention period."
    )
    is_history = models.BooleanField(
        db_default=False,
        default=False,
        help_text="Imported under its agent. It is there to be read, and fires nothing.",
    )
    is_traced = models.BooleanField(
        db_default=False, default=False, help_text="Made from OpenTelemetry spans."
    )

    # The head of the log. Only `append` moves it, so save a session with `update_fields`.
    # An index on any of these would cost every append a page.
    last_seq = models.BigIntegerField(default=0, editable=False)
    last_timestamp = models.BigIntegerField(default=0, editable=False)
    last_hash = models.BinaryField(default=b"")
    # Set by every append, and cleared once the jobs that follow the log have been queued.
    grown = models.BooleanField(default=False, editable=False)
    # Stands in for `last_timestamp` in indexes. It is `JUST_NOW` while `grown`, so it changes only
    # with that, and not with each append.
    recency = models.BigIntegerField(db_default=0, default=0, editable=False)

    objects = WithoutAuditLog()
    with_audit_log = models.Manager()  # noqa: DJ012

    class Meta:
        db_table = "session"
        indexes = [
            models.Index(fields=["grown"], condition=Q(grown=True), name="session_grown"),
            models.Index(fields=["recency"], name="session_recency"),
            models.Index(fields=["agent", "recency"], name="session_agent_recency"),
        ]

    def __str__(self) -> str:
        return self.title or self.name

    def get_absolute_url(self) -> str:
        return reverse("thread", args=[self.name])

    @property
    def is_steerable(self) -> bool:
        """Whether feedback or a pause can reach its agent. Some sessions are only a record."""
        return not (self.is_history or self.is_traced)

    @property
    def last_active(self) -> datetime:
        if not self.last_timestamp:
            return self.created_at
        return datetime.fromtimestamp(self.last_timestamp / 1e9, UTC)


class RowKey(models.BigAutoField):
    """A key without SQLite's AUTOINCREMENT, which costs a page a commit. Never delete its rows."""

    def db_type_suffix(self, connection: BaseDatabaseWrapper) -> str | None:
        return None if connection.vendor == "sqlite" else super().db_type_suffix(connection)


class EventRow(models.Model):
    """The stored form of `log.event.Event`. Triggers allow two changes, and no delete.

    Archiving moves the payload to a segment. Redaction puts a tombstone in place of the payload,
    and leaves neither salt nor segment.
    """

    id = RowKey(primary_key=True)
    session = models.ForeignKey(Session, models.PROTECT, db_index=False, related_name="+")
    seq = models.BigIntegerField()
    event_id = models.CharField(max_length=200)
    timestamp = models.BigIntegerField()
    event_type = models.CharField(max_length=64)
    version = models.SmallIntegerField()
    actor = models.CharField(max_length=200)
    origin = models.CharField(max_length=16)
    caused_by = models.CharField(max_length=200, null=True)
    correlation_id = models.CharField(max_length=200, null=True)
    retry_count = models.IntegerField()
    run_id = models.CharField(max_length=200, null=True)
    tokens = models.IntegerField()
    occurred_at = models.BigIntegerField(null=True)
    slot = models.CharField(max_length=255, null=True)
    # Text, not JSONB, which would reorder keys and reject U+0000. These bytes are hashed.
    payload = models.TextField(null=True)
    salt = models.BinaryField()
    digest = models.BinaryField()
    hash = models.BinaryField()
    # The trigger checks this key, which spares appends an index and a constraint.
    segment = models.ForeignKey(
        "Segment",
        models.DO_NOTHING,
        null=True,
        db_index=False,
        db_constraint=False,
        related_name="+",
    )

    class Meta:
        db_table = "event"
        constraints = [
            models.UniqueConstraint(fields=["session", "seq"], name="event_session_seq"),
            models.UniqueConstraint(fields=["session", "event_id"], name="event_session_id"),
        ]
        indexes = [
            models.Index(fields=["event_type", "timestamp"], name="event_type_time"),
            models.Index(
                fields=["session", "seq"], condition=Q(slot__isnull=False), name="event_slot"
            ),
            models.Index(
                fields=["session", "seq"], condition=Q(slot="checkpoint"), name="event_checkpoint"
            ),
            models.Index(
                fields=["session", "seq"], condition=Q(slot="redaction"), name="event_redaction"
            ),
            models.Index(
                fields=["session", "seq"],
                condition=Q(event_type="OBSERVATION"),
                name="event_observation",
            ),
            models.Index(
                fields=["run_id", "session", "seq"],
                condition=Q(run_id__isnull=False),
                name="event_run",
            ),
            models.Index(
                fields=["correlation_id"],
                condition=Q(correlation_id__isnull=False),
                name="event_correlation",
            ),
        ]


class BlobReference(models.Model):
    """Says that an event points to a blob, so that each can be found from the other."""

    session = models.ForeignKey(Session, models.PROTECT, db_index=False, related_name="+")
    seq = models.BigIntegerField()
    sha256 = models.CharField(max_length=64, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "seq", "sha256"], name="blob_reference")
        ]
