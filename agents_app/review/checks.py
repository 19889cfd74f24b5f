"""One monitor's check of one stretch of a session: what it reads, what it costs, and its result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

from pydantic import BaseModel

from agents_app.definition.monitors import Monitor
from agents_app.expressions import Unevaluable
from agents_app.models import Agent
from agents_app.oversight.budgets import DailyBudget
from agents_app.review.condition import events_meeting
from agents_app.review.question import PROMPT, PURPOSE, Question, line_of, read_answer, request_for
from agents_app.runs.model_choice import summary_model_of
from sessions_app.context.model_calls import call_model
from sessions_app.context.size import size_of_text
from sessions_app.context.window import in_force, load_window
from sessions_app.errors import ModelError, Refusal
from sessions_app.llm.connections import connect, read_spec, request_room
from sessions_app.llm.cost import cost_of
from sessions_app.log.append import append, locked
from sessions_app.log.event import Event
from sessions_app.log.forwarded import asides_among
from sessions_app.log.packing import stored_form
from sessions_app.log.read import read_backwards, read_events
from sessions_app.log.registry import CONVERSATION
from sessions_app.log.token_count import clip, estimate
from sessions_app.log.tombstones import is_redacted_since
from sessions_app.masking.mask import mask_text
from sessions_app.messages import Usage
from sessions_app.models import Session
from sessions_app.values import well_formed

MAX_EVENTS = 1_000
MAX_TOKENS = 24_000
"""Of one request. A longer stretch is checked in several."""
MIN_TOKENS = 400
EARLIER_MESSAGES = 8
ANSWER_TOKENS = 100
MAX_CITED = 20
MAX_REASON_CHARS = 2_000
_READ = (*CONVERSATION, "FEEDBACK", "ORDER_RETIRED", "TRIGGER", "APPROVAL_DECIDED")
_COUNTED = ("MODEL_CALL", "RUN_ENDED")


class Result(BaseModel):
    outcome: Literal["clean", "finding", "not_checked"]
    reason: str = ""
    seqs: list[int] = []


@dataclass(frozen=True)
class Check:
    """Reads from after event `after` towards event `end`, and gets as far as `through`."""

    agent: Agent
    session: Session
    monitor: Monitor
    after: int
    end: int

    @property
    def through(self) -> int:
        return self._taken[1]

    @property
    def is_empty(self) -> bool:
        return not any(event.event_type in CONVERSATION for event in self._taken[0])

    @property
    def tokens(self) -> int:
        """Estimate what the check will take. A condition takes none."""
        return self._prompt_tokens + ANSWER_TOKENS if self.monitor.asks else 0

    @property
    def cost(self) -> float | None:
        if not self.monitor.asks:
            return 0
        usage = Usage(input=self._prompt_tokens, output=ANSWER_TOKENS)
        return cost_of(read_spec(self._model), usage)

    def run(self) -> Result:
        """Judge the stretch. Only a model's call is logged; the result is the caller's to store."""
        try:
            found = self._evaluate(self.monitor.when) if self.monitor.when else self._ask()
        except Unevaluable as cause:
            return _result("not_checked", f"The condition could not be evaluated: {cause}.")
        except (Refusal, ModelError) as cause:
            return _result("not_checked", str(cause))
        return _result("finding", *found) if found else Result(outcome="clean")

    def _evaluate(self, condition: str) -> tuple[str, list[int]] | None:
        cited = events_meeting(condition, self._taken[0])
        return (self.monitor.reason or f"This holds: {condition}", cited) if cited else None

    def _ask(self) -> tuple[str, list[int]] | None:
        session, head, budget = (
            self.session,
            self.session.last_seq,
            DailyBudget(self.agent, self.session),
        )
        budget.permit(self._prompt_tokens)
        connection = connect(self._model)
        attempt = call_model(
            connection,
            request_for(session, connection.profile, self._question),
            purpose=PURPOSE,
            built_at=self.through,
            estimate=self._prompt_tokens,
            inputs=self._question.model_dump(),
        )
        with locked(session):
            append(session, attempt.draft(blank=is_redacted_since(session, head)))
            budget.charge(attempt.record)
        if attempt.reply is None:
            raise ModelError(attempt.record.error)
        return read_answer(attempt.reply, self._question)

    @cached_property
    def _model(self) -> str:
        return self.monitor.model or summary_model_of(self.agent.definition, self.session)

    @cached_property
    def _room(self) -> int:
        window = request_room(read_spec(self._model)) or MAX_TOKENS
        wording = size_of_text(f"{PROMPT} {self.monitor.asks}").ceiling + 50
        return max(MIN_TOKENS, min(MAX_TOKENS, int(window * 0.9) - wording))

    @cached_property
    def _taken(self) -> tuple[list[Event], int]:
        """The events that fit, and the `seq` up to which they are all there is to judge."""
        types = _READ if self.monitor.asks else _READ + _COUNTED
        read = read_events(self.session, self.after, self.end, event_type__in=types)
        events = list(islice(read, MAX_EVENTS + 1))
        kinds = asides_among(self.session, {event.run_id for event in events}, events)
        taken = events[:MAX_EVENTS]
        if self.monitor.asks:
            taken = list(self._fitting(taken, self._room * 3 // 4)) or taken[:1]
        through = self.end if len(taken) == len(events) else taken[-1].seq
        return [e for e in taken if kinds.get(e.run_id) != "side call" and not e.redacted], through

    @cached_property
    def _background(self) -> list[Event]:
        """What was in force and, unless this is a run of a main session, what was said before."""
        slots = in_force(load_window(self.session, self.after).slotted)
        own = read_events(self.session, self.after, self.through, slot="instructions")
        events = [event for slot, event in slots.items() if slot.startswith("order:")]
        events += [slots["instructions"]] if "instructions" in slots else islice(own, 1)
        if self.session.name != self.agent.name:
            said = read_backwards(self.session, self.after, 0, 16, event_type__in=CONVERSATION)
            events += islice(said, EARLIER_MESSAGES)
        return sorted(self._fitting(events, self._room // 4), key=lambda event: event.seq)

    @cached_property
    def _question(self) -> Question:
        question = Question(
            text=self.monitor.asks or "",
            background=tuple(event.seq for event in self._background),
            sources=tuple(event.seq for event in self._taken[0]),
            room=self._room,
        )
        return Question.model_validate(stored_form(question))  # It is rebuilt as it is logged.

    @cached_property
    def _prompt_tokens(self) -> int:
        lines = (line_of(event, self._room) for event in (*self._background, *self._taken[0]))
        return estimate("\n".join((PROMPT, self._question.text, *lines)))

    def _fitting(self, events: Iterable[Event], tokens: int) -> Iterator[Event]:
        for event in events:
            if (tokens := tokens - size_of_text(line_of(event, self._room)).ceiling - 1) < 0:
                return
            yield event


def _result(
    outcome: Literal["finding", "not_checked"], reason: str, seqs: Iterable[int] = ()
) -> Result:
    words = clip(mask_text(well_formed(reason)), MAX_REASON_CHARS, " […] ")
    return Result(outcome=outcome, reason=words, seqs=list(seqs)[:MAX_CITED])
