"""What spans the apps: the processes that are running, and the plans of redactions."""

from django.db import models
from django.urls import reverse

from sessions_app.models import Session


class Process(models.Model):
    """A `web`, `worker`, `beat` or `up` on PostgreSQL. It keeps its own row fresh."""

    roles = models.JSONField(help_text="Of `web`, `beat` and the names of queues.")
    host = models.CharField(max_length=255)
    pid = models.PositiveIntegerField()
    connections = models.PositiveIntegerField(help_text="How many it may open to the database.")
    marks = models.JSONField(help_text="Of its secret key and its stores.")
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


class Redaction(models.Model):
    """A redaction's plan, stored before anything is erased so that a crash only delays it."""

    actor = models.CharField(max_length=200)
    reason = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True, blank=True)
    problem = models.TextField(blank=True, help_text="What keeps it from finishing.")

    events = models.JSONField(default=list, help_text="Each a session's key and a `seq`.")
    memories = models.JSONField(default=list)
    revisions = models.JSONField(default=list, help_text="Earlier wordings of memories that stay.")
    forgets = models.BooleanField(default=False)
    sessions = models.ManyToManyField(Session, related_name="+", help_text="Erased whole.")
    scope = models.CharField(max_length=140, blank=True, help_text="The user's, until it is gone.")

    review = models.JSONField(default=list, help_text="The leads that a person should look at.")
    has_more_leads = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"redaction {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("redaction", args=[self.pk])

    @property
    def extent(self) -> str:
        counts = map(len, (self.events, self.memories, self.revisions))
        return extent_of(self.sessions.count(), *counts)


def extent_of(sessions: int, events: int, memories: int, revisions: int = 0) -> str:
    """Word the counts, as in "2 sessions and 1 memory". Empty if they are all zero."""
    nouns = (
        (sessions, "session", "sessions"),
        (events, "event", "events"),
        (memories, "memory", "memories"),
        (revisions, "earlier wording", "earlier wordings"),
    )
    return " and ".join(f"{n:,} {one if n == 1 else many}" for n, one, many in nouns if n)
