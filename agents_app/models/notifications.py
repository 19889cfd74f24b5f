"""Where notifications go, and the texts that wait to be sent there."""

from django.db import models
from django.utils import timezone

from agents_app.models.agents import Agent


class Channel(models.Model):
    name = models.CharField(max_length=64, unique=True)
    service = models.CharField(max_length=16)
    encrypted_settings = models.TextField(editable=False)
    is_default = models.BooleanField(default=False, help_text="For agents that choose none.")
    last_delivery_at = models.DateTimeField(null=True, blank=True, help_text="Or the last attempt.")
    last_error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name


class OutgoingText(models.Model):
    """A text on its way to one destination. The row is deleted once it has been delivered."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    destination = models.CharField(max_length=80)
    title = models.TextField()
    body = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
