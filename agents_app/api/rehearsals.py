"""Routes that price, start, follow and cancel rehearsals."""

from dataclasses import replace
from datetime import datetime
from typing import Literal

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.models import Comparison, Rehearsal
from agents_app.rehearsal.access import agent_with_cases, candidate_for, rehearsal_for
from agents_app.rehearsal.events import Order, RehearsedCall, TrialVerdict
from agents_app.rehearsal.plans import MAX_RECENT, MAX_REPEATS, REPEATS, Estimate, Plan, start
from agents_app.rehearsal.results import Result, StepResult, TrialResult
from agents_app.rehearsal.running import cancel
from sessions_app.access.policy import principal_of
from sessions_app.api.forms import Body, Cursor
from sessions_app.errors import NotFound
from sessions_app.log.schemas import Seq
from sessions_app.models import Role
from sessions_app.values import JsonObject, checked_message

router = Router(tags=["rehearsal"])

PAGE = 20


class Trying(Body):
    changes: JsonObject = Field({}, description="As for `PATCH /agents/{name}/definition`.")
    order: str | None = Field(None, description="A standing order for every session.")
    repeats: int = Field(REPEATS, ge=1, le=MAX_REPEATS)
    recent: int = Field(0, ge=0, le=MAX_RECENT, description="Recent steps to try as well.")


class RehearsalSummary(BaseModel):
    id: str
    agent: str
    session: str = Field(description="Where its model calls are logged.")
    status: Rehearsal.Status
    error: str
    changes: list[str]
    repeats: int
    trials: int
    trials_done: int
    better: int
    same: int
    worse: int
    not_judged: int
    failing: int = Field(description="Cases that the candidate failed at least once.")
    changed: int = Field(description="Of the recent steps.")
    unchanged: int
    actor: str
    created_at: datetime

    @classmethod
    def fields_of(cls, result: Result) -> JsonObject:
        rehearsal = result.rehearsal
        names = {"agent": rehearsal.agent.name, "session": rehearsal.session.name}
        return vars(rehearsal) | result.counts | names | {"changes": result.started.changes}


class ServedScore(BaseModel):
    passed: int
    failed: int
    not_judged: int


class ServedStep(BaseModel):
    id: int
    case: str | None = Field(description="Null for a recent step.")
    name: str
    session: str
    seq: int
    outcome: Comparison.Outcome
    before: ServedScore
    after: ServedScore | None = Field(None, description="Null if nothing was changed.")

    @classmethod
    def fields_of(cls, step: StepResult) -> JsonObject:
        own = step.comparison
        named = {"case": own.case_key or None, "session": own.source.name}
        scores = {
            side: ServedScore.model_validate(score, from_attributes=True)
            for side, score in step.scores.items()
        }
        return vars(own) | named | scores | {"name": step.expectation.name}


class ServedRehearsal(RehearsalSummary):
    steps: list[ServedStep] = Field(description="Those that are over, the worse ones first.")

    @classmethod
    def of(cls, rehearsal: Rehearsal) -> "ServedRehearsal":
        result = Result(rehearsal)
        steps = [ServedStep.fields_of(step) for step in result.steps]
        return cls.model_validate(cls.fields_of(result) | {"steps": steps})


class Rehearsals(BaseModel):
    rehearsals: list[RehearsalSummary]
    next: str | None


class ServedTrial(BaseModel):
    side: Literal["before", "after"]
    verdict: TrialVerdict
    reason: str
    text: str
    calls: list[RehearsedCall]
    tokens: int
    cost: float | None
    latency_ms: int
    requests: list[int] = Field(description="Its MODEL_CALLs in the rehearsal's session.")

    @classmethod
    def of(cls, result: TrialResult) -> "ServedTrial":
        said = {name: getattr(result.trial, name) for name in ("side", "text", "calls")}
        rest = {name: getattr(result, name) for name in cls.model_fields.keys() - said.keys()}
        return cls.model_validate(said | rest)


class StepInFull(ServedStep):
    expect: str
    question: str
    trials: list[ServedTrial]


@router.post("/agents/{name}/rehearsal-estimates", response=Estimate)
def estimate_rehearsal(request: HttpRequest, name: str, body: Trying) -> Estimate:
    """What the same body would be expected to cost as a rehearsal. No model is called."""
    return _plan(request, name, body).estimate


@router.post("/agents/{name}/rehearsals", response=ServedRehearsal)
def start_rehearsal(request: HttpRequest, name: str, body: Trying) -> ServedRehearsal:
    """Nothing is saved, and no tool runs. For an external agent, `instructions` is its prompt."""
    return ServedRehearsal.of(start(_plan(request, name, body), actor=principal_of(request).actor))


@router.get("/agents/{name}/rehearsals", response=Rehearsals)
def list_rehearsals(request: HttpRequest, name: str, before: Cursor = "") -> Rehearsals:
    """Newest first. Pass `next` as `before` until it is null."""
    rows = agent_with_cases(principal_of(request), name).rehearsals.order_by("-pk")
    found = list((rows.filter(pk__lt=before) if before else rows)[: PAGE + 1])
    served = [RehearsalSummary(**RehearsalSummary.fields_of(Result(r))) for r in found[:PAGE]]
    return Rehearsals(rehearsals=served, next=served[-1].id if found[PAGE:] else None)


@router.get("/rehearsals/{rehearsal_id}", response=ServedRehearsal)
def get_rehearsal(request: HttpRequest, rehearsal_id: str) -> ServedRehearsal:
    return ServedRehearsal.of(rehearsal_for(principal_of(request), rehearsal_id))


@router.get("/rehearsals/{rehearsal_id}/steps/{step_id}", response=StepInFull)
def get_step(request: HttpRequest, rehearsal_id: str, step_id: Seq) -> StepInFull:
    """Every trial of one step: its reply, the rules that would have fired, and its cost."""
    result = Result(rehearsal_for(principal_of(request), rehearsal_id))
    step = next((step for step in result.steps if step.comparison.pk == step_id), None)
    if step is None:
        raise NotFound(f"The rehearsal has no step {step_id} that is over.")
    trials = [ServedTrial.of(trial) for side in step.trials.values() for trial in side]
    fields = ServedStep.fields_of(step) | step.expectation.model_dump()
    return StepInFull.model_validate(fields | {"trials": trials})


@router.post("/rehearsals/{rehearsal_id}/cancel", response=ServedRehearsal)
def cancel_rehearsal(request: HttpRequest, rehearsal_id: str) -> ServedRehearsal:
    principal = principal_of(request)
    cancel(
        rehearsal := rehearsal_for(principal, rehearsal_id, Role.OPERATOR), actor=principal.actor
    )
    return ServedRehearsal.of(rehearsal)


def _plan(request: HttpRequest, name: str, body: Trying) -> Plan:
    principal = principal_of(request)
    agent = agent_with_cases(principal, name, Role.OPERATOR)
    candidate = candidate_for(principal, agent, body.changes)
    if body.order is not None:
        candidate = replace(candidate, order=Order(text=checked_message(body.order)))
    return Plan(candidate, body.repeats, body.recent)
