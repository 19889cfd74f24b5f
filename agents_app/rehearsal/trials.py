"""A trial is one try of one step by one side. How far it has got is read from the log."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from agents_app.models import Comparison, Rehearsal
from agents_app.rehearsal.events import (
    Expectation,
    RehearsalStarted,
    RehearsedCall,
    RehearsedReply,
    TrialEnded,
    Variant,
)
from agents_app.rehearsal.steps import Step, find_step
from sessions_app.context.rebuild import BuiltElsewhere
from sessions_app.errors import Conflict
from sessions_app.log.event import Event
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import events_of_runs, get_event
from sessions_app.models import Session

ERASED = "A redaction has erased a part of what was being tried."


@dataclass(frozen=True)
class Trial:
    comparison: Comparison
    id: str
    """The run id of its events."""
    side: str
    events: list[Event]

    @cached_property
    def step(self) -> Step:
        return find_step(self.comparison.source, self.comparison.seq, self.comparison.last)

    @cached_property
    def variant(self) -> Variant:
        if (variant := start_of(self.comparison.rehearsal).variant(self.side)) is None:
            raise Conflict(ERASED, code="rehearsal_erased")
        return variant

    @property
    def replies(self) -> list[RehearsedReply]:
        return [event.body for event in self.events if isinstance(event.body, RehearsedReply)]

    @property
    def calls(self) -> list[RehearsedCall]:
        return [call for reply in self.replies for call in reply.calls]

    @property
    def text(self) -> str:
        return "\n\n".join(reply.text for reply in self.replies if reply.text.strip())

    @property
    def variables(self) -> dict[str, Any]:
        """What a case's condition, or its judge, is given."""
        return {"calls": [{"tool": c.tool, "args": c.args} for c in self.calls], "text": self.text}

    @property
    def model_calls(self) -> list[Event]:
        return [event for event in self.events if isinstance(event.body, ModelCall)]

    @property
    def ending(self) -> TrialEnded | None:
        return next((e.body for e in self.events if isinstance(e.body, TrialEnded)), None)


def start_of(rehearsal: Rehearsal) -> RehearsalStarted:
    return get_event(rehearsal.session, 1).as_a(RehearsalStarted)


def expectation_of(comparison: Comparison) -> Expectation:
    return get_event(comparison.rehearsal.session, comparison.expectation_seq).as_a(Expectation)


def trials_of(comparison: Comparison) -> list[Trial]:
    ids = comparison.trial_ids
    events = events_of_runs(comparison.rehearsal.session, list(ids))
    return [
        Trial(comparison, trial_id, side, [event for event in events if event.run_id == trial_id])
        for trial_id, side in ids.items()
    ]


def trial_behind(session: Session, call: ModelCall) -> Trial:
    """Return a call's trial as it stood then. A copy of the session reaches no source."""
    own = Comparison.objects.filter(rehearsal__session=session.pk, pk=call.inputs["comparison"])
    for comparison in own:
        for trial in trials_of(comparison):
            if trial.id == call.inputs["trial"]:
                return replace(trial, events=[e for e in trial.events if e.seq <= call.built_at])
    raise BuiltElsewhere("The rehearsal that made this request is not in this console.")
