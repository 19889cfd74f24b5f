"""Agents, and the versions of their definitions."""

from django.db import models
from django.utils import timezone

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.stored import load_definition, lost_secrets_in
from sessions_app.db.prepared import named
from sessions_app.masking import vault
from sessions_app.models import Session


class Agent(models.Model):
    name = models.CharField(max_length=64, unique=True)
    stored_definition = models.TextField(editable=False)
    paused = models.BooleanField(default=False)
    pause_reason = models.TextField(blank=True)
    resumed_forks = models.ManyToManyField(
        Session, related_name="+", help_text="Resumed during its pause, which they run in spite of."
    )
    retired = models.BooleanField(default=False, help_text="Paused, and not to be resumed.")
    next_run_at = models.DateTimeField(null=True, blank=True)
    overdue = models.BooleanField(default=False, help_text="Its lateness needs no further alert.")

    def __str__(self) -> str:
        return self.name

    @property
    def definition(self) -> AgentDefinition:
        return load_definition(self.stored_definition)

    @property
    def lost_secrets(self) -> tuple[vault.Place, ...]:
        """The places in its table of the secrets that another secret key encrypted."""
        return lost_secrets_in(self.stored_definition)

    def require_secrets(self) -> None:
        """Refuse to act with masks in place of its credentials, instructions or rules."""
        vault.refuse_lost(f"the agent {self.name}", self.lost_secrets)

    @property
    def actor(self) -> str:
        return f"agent:{self.name}"

    @property
    def main_session(self) -> Session:
        return named(Session, self.name)

    def pauses(self, session: Session) -> bool:
        """Whether a pause of the whole agent stops this session. It may have its own as well."""
        if self.paused and session.forked_from_id:
            return not self.resumed_forks.filter(pk=session.pk).exists()
        return self.paused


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
