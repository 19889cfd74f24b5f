"""Which of an agent's notifications go to which channel, as the agent file gives it."""

from typing import Literal, get_args

from pydantic import Field

from agents_app.definition.fields import Name
from agents_app.events import Severity
from sessions_app.values import Value

Kind = Literal["approval", "alert", "answer", "digest"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
DEFAULT_KINDS: tuple[Kind, ...] = ("approval", "alert", "digest")
"""What goes to the console's default channels, and to the addresses in `notify_env`."""


class Subscription(Value):
    channel: Name
    kinds: tuple[Kind, ...] = Field(DEFAULT_KINDS, min_length=1, max_length=len(get_args(Kind)))
    min_severity: Severity = "info"
    """Of the alerts that it gets."""

    @property
    def summary(self) -> str:
        """What it gets, as in "approvals, critical alerts"."""
        alerts = {
            "info": "alerts",
            "warning": "alerts from warning up",
            "critical": "critical alerts",
        }
        return ", ".join(alerts[self.min_severity] if k == "alert" else f"{k}s" for k in self.kinds)

    def takes(self, kind: Kind, severity: Severity) -> bool:
        is_severe_enough = SEVERITIES.index(severity) >= SEVERITIES.index(self.min_severity)
        return kind in self.kinds and (kind != "alert" or is_severe_enough)
