"""The gateway's index of conversations, and the requests that it holds."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions_app.models import Leased, Session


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


class HeldRequest(Leased):
    """A client's request that waits for a person. It is leased while a client is connected."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+")
    mark = models.CharField(max_length=16, db_index=True, help_text="The hash of its history.")
    line = models.CharField(max_length=200, blank=True)
    request_seq = models.BigIntegerField()
    call_seq = models.BigIntegerField(null=True, help_text="None until the model has answered.")
    encrypted_reply = models.TextField(blank=True, help_text="As the model wrote it, unmasked.")
    answer_seq = models.BigIntegerField(null=True, help_text="A person's words, in its place.")
    is_delivered = models.BooleanField(default=False)
