"""The event types that monitors add to a session. None reaches the agent that it is about."""

from typing import Literal

from sessions_app.log.registry import CONTEXT_TYPES, Payload, joined, register

Status = Literal["open", "confirmed", "dismissed"]


@register
class FindingRaised(Payload):
    event_type = "FINDING"
    draws_on = (CONTEXT_TYPES,)
    structure = frozenset({"monitor", "seqs"})
    private = True
    inline_chars = None

    monitor: str
    text: str
    seqs: tuple[int, ...]
    """The events that show it."""

    def preview_text(self) -> str:
        return joined(self.monitor, self.text)


@register
class FindingDecided(Payload):
    event_type = "FINDING_DECIDED"
    structure = frozenset({"monitor", "finding_seq", "status", "was"})
    private = True

    monitor: str
    finding_seq: int
    status: Status
    was: Status
    comment: str = ""

    def preview_text(self) -> str:
        return joined(f"{self.status.capitalize()}: {self.monitor}", self.comment)


@register
class NotChecked(Payload):
    """A monitor could not judge the events after `after`, up to `through`."""

    event_type = "NOT_CHECKED"
    draws_on = ("MODEL_CALL",)
    structure = frozenset({"monitor", "after", "through"})
    private = True

    monitor: str
    after: int
    through: int
    text: str

    def preview_text(self) -> str:
        return joined(self.monitor, self.text)
