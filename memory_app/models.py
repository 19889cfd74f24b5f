"""Memories, where each came from, and who has read it. `store` and `erasure` write them."""

from datetime import datetime

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions_app.log.event import new_id
from sessions_app.models import Session


class Kind(models.TextChoices):
    FACT = "fact"
    PREFERENCE = "preference"
    PROCEDURE = "procedure"
    DECISION = "decision"


class Status(models.TextChoices):
    PROPOSED = "proposed"
    ACTIVE = "active"
    SUPERSEDED = "superseded"
    RETRACTED = "retracted"


class Scope(models.Model):
    name = models.CharField(max_length=140, unique=True)
    uid = models.CharField(max_length=36, default=new_id)
    """Keys the vectors that processes cache. Another database, or an erasure, gives a new one."""
    size = models.PositiveIntegerField(default=0)
    """How many active memories it holds."""
    stamp = models.BigIntegerField(default=0)
    """Counts the changes to its vectors, so that a process reads only those it lacks."""

    def __str__(self) -> str:
        return self.name


class Entity(models.Model):
    name = models.CharField(max_length=80, unique=True)

    class Meta:
        verbose_name_plural = "entities"

    def __str__(self) -> str:
        return self.name


class MemoryQuerySet(models.QuerySet["Memory"]):
    def holding(self, now: datetime) -> "MemoryQuerySet":
        """The memories that are active and valid at `now`, which a model may read."""
        active = self.filter(status=Status.ACTIVE)
        return active.exclude(valid_from__gt=now).exclude(valid_until__lte=now)


class Memory(models.Model):
    uid = models.CharField(max_length=36, unique=True, default=new_id)
    """Stays the same across an export and an import."""
    text = models.TextField()
    fingerprint = models.CharField(max_length=32, db_index=True)
    kind = models.CharField(max_length=16, choices=Kind.choices, default=Kind.FACT)
    scope = models.ForeignKey(Scope, models.PROTECT, db_index=False, related_name="+")
    entities = models.ManyToManyField(Entity, related_name="memories")
    importance = models.PositiveSmallIntegerField(default=3, choices=[(n, n) for n in range(1, 6)])
    pinned = models.BooleanField(default=False)
    valid_from = models.DateTimeField("holds from", null=True, blank=True)
    valid_until = models.DateTimeField("holds until", null=True, blank=True)

    status = models.CharField(max_length=16, choices=Status.choices)
    review_reason = models.CharField(max_length=200, blank=True)
    replaces = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    """What a proposal will supersede once it is approved."""
    superseded_by = models.ForeignKey("self", models.PROTECT, null=True, related_name="superseded")
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField("created", default=timezone.now)
    updated_at = models.DateTimeField("changed", default=timezone.now)

    objects = MemoryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "memories"
        indexes = [
            models.Index(fields=["scope", "importance"], name="memory_important"),
            models.Index(fields=["id"], condition=Q(status="proposed"), name="memory_proposed"),
            models.Index(fields=["scope"], condition=Q(pinned=True), name="memory_pinned"),
        ]

    def __str__(self) -> str:
        return f"Memory {self.pk}"

    @property
    def standing(self) -> str:
        """Its status in a curator's words, which also say why no model reads an active one."""
        now = timezone.now()
        if self.status == Status.ACTIVE and self.valid_from and self.valid_from > now:
            return "not yet in force"
        is_over = self.status == Status.ACTIVE and self.valid_until and self.valid_until <= now
        has_expired = self.status == Status.SUPERSEDED and not self.superseded_by_id
        return "expired" if is_over or has_expired else self.status

    @property
    def tone(self) -> str:
        """The status in whose colour a page shows its standing."""
        return self.status if self.standing == self.status else Status.SUPERSEDED


class Revision(models.Model):
    """One change, and the memory as that change left it."""

    memory = models.ForeignKey(Memory, models.PROTECT, related_name="revisions")
    action = models.CharField(max_length=100)
    actor = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now)
    state = models.JSONField()

    class Meta:
        ordering = ["pk"]


class Source(models.Model):
    memory = models.ForeignKey(Memory, models.PROTECT, db_index=False, related_name="sources")
    # Checking a constraint would wait for the session's lock while holding the store's.
    session = models.ForeignKey(Session, models.PROTECT, db_constraint=False, related_name="+")
    seq = models.BigIntegerField()
    event_id = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["memory", "session", "seq"], name="memory_source_once")
        ]


class Sighting(models.Model):
    """Says that an event put a memory before a session's model."""

    memory = models.ForeignKey(
        Memory, models.PROTECT, db_constraint=False, related_name="sightings"
    )
    session = models.ForeignKey(Session, models.PROTECT, related_name="+")
    seq = models.BigIntegerField()
    text = models.TextField()
    """The memory's words at the time."""
    pinned = models.BooleanField(default=False)
    withdrawn_at = models.BigIntegerField(null=True)
    """The latest event that told the session not to rely on those words."""
    erased_at = models.BigIntegerField(null=True)
    """The redaction that took those words out of the session, though the memory stays."""
    created_at = models.DateTimeField(default=timezone.now)


class Vector(models.Model):
    """A memory's embedding. One that has left a scope leaves an empty row, for caches to see."""

    scope = models.ForeignKey(Scope, models.PROTECT, db_index=False, related_name="+")
    memory = models.ForeignKey(Memory, models.PROTECT, db_index=False, related_name="+")
    live = models.BooleanField()
    model = models.CharField(max_length=200, blank=True)
    data = models.BinaryField(default=b"")
    """It stays empty, though `model` is set, if the model does not read the text's language."""
    words = models.BinaryField(default=b"")
    """The vector of each of its words, for reranking."""
    stamp = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "memory"], name="memory_vector")]
        indexes = [
            models.Index(fields=["scope", "stamp"], name="memory_vector_stamp"),
            models.Index(fields=["model"], condition=Q(live=True), name="memory_vector_model"),
        ]


class DistinctPair(models.Model):
    """Says that a curator wants both of two memories that resemble each other."""

    older = models.ForeignKey(Memory, models.CASCADE, db_index=False, related_name="+")
    newer = models.ForeignKey(Memory, models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    """If either has changed since, they are shown again."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["older", "newer"], name="memory_distinct")]


class Cursor(models.Model):
    """How far extraction has read a session."""

    session = models.OneToOneField(Session, models.PROTECT, db_constraint=False, related_name="+")
    seq = models.BigIntegerField(default=0)
    hurry_through = models.BigIntegerField(default=0)
    """Events up to this one are read without waiting for the session to go idle."""
    scope = models.CharField(max_length=140, blank=True, default="")
    """Where all of its memories go, if whoever handed in the session's messages named a scope."""
    bad_answers = models.PositiveIntegerField(default=0)
    complaint = models.TextField(blank=True)
    """What was wrong with the last of those answers."""
