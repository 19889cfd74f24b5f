"""What a rehearsal will try and should cost, and its start."""

from dataclasses import dataclass
from functools import cached_property

from django.db import transaction
from django.db.models import Sum

from agents_app.models import Case, Comparison, Rehearsal
from agents_app.rehearsal.candidates import Candidate, digest_of
from agents_app.rehearsal.events import Expectation, RehearsalStarted, Variant
from agents_app.rehearsal.playing import MAX_TURNS
from agents_app.rehearsal.running import JOB
from agents_app.rehearsal.steps import Step, recent_steps
from sessions_app.errors import Conflict, Invalid
from sessions_app.llm.connections import read_spec
from sessions_app.llm.cost import cost_of
from sessions_app.llm.spec import ModelSpec
from sessions_app.log.append import append
from sessions_app.log.audit import audit
from sessions_app.log.event import new_id
from sessions_app.log.read import get_event, rows_of
from sessions_app.log.token_count import estimate
from sessions_app.messages import Usage
from sessions_app.models import Session
from sessions_app.work import jobs

REPEATS = 3
MAX_REPEATS = 10
MAX_RECENT = 50
JUDGE_USAGE = Usage(input=2_000, output=50)
"""What one question to a judge is expected to take."""


@dataclass(frozen=True)
class Estimate:
    calls: int
    tokens: int
    cost: float | None
    """In US dollars, or None if a model's price is unknown."""


@dataclass(frozen=True)
class Plan:
    candidate: Candidate
    repeats: int = REPEATS
    recent: int = 0
    """How many recent steps to sample, besides the cases."""

    def __post_init__(self) -> None:
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise Invalid(f"A step can be repeated from 1 to {MAX_REPEATS} times.")
        if not 0 <= self.recent <= MAX_RECENT:
            raise Invalid(f"A rehearsal can sample at most {MAX_RECENT} recent steps.")

    @cached_property
    def variants(self) -> list[Variant]:
        return [variant for variant in self.candidate.variants() if variant]

    @property
    def has_change(self) -> bool:
        return len(self.variants) > 1

    @cached_property
    def cases(self) -> list[tuple[Step, Case]]:
        cases = self.candidate.agent.cases.select_related("session").order_by("pk")
        return [(Step(c.session, get_event(c.session, c.seq)), c) for c in cases]

    @cached_property
    def samples(self) -> list[Step]:
        """With no change there is nothing to compare, and so no sample."""
        if not (self.recent and self.has_change):
            return []
        saved = {(step.session.pk, step.seq) for step, _ in self.cases}
        steps = recent_steps(self.candidate.agent, self.recent)
        return [step for step in steps if (step.session.pk, step.seq) not in saved]

    @property
    def judge(self) -> str:
        definition = self.candidate.agent.definition
        return definition.summary_model or definition.model

    @cached_property
    def estimate(self) -> Estimate:
        """Expect each trial to go as far as its original run did, and at the same size."""
        steps = [(step, min(step.length, MAX_TURNS)) for step, _ in self.cases]
        steps += [(step, 1) for step in self.samples]
        usages = [usage for step, turns in steps for usage in [_usage_of(step)] * turns]
        questions = [JUDGE_USAGE for _, case in self.cases if case.question]
        calls: list[tuple[ModelSpec, Usage]] = []
        for variant in self.variants:
            spec, added = self._spec_of(variant), _size_of(variant) - _size_of(self.variants[0])
            calls += [(spec, Usage(input=max(0, u.input + added), output=u.output)) for u in usages]
            calls += [(read_spec(self.judge), usage) for usage in questions]
        costs = [cost_of(*call) for call in calls]
        return Estimate(
            calls=len(calls) * self.repeats,
            tokens=sum(usage.input + usage.output for _, usage in calls) * self.repeats,
            cost=None if None in costs else sum(filter(None, costs)) * self.repeats,
        )

    def _spec_of(self, variant: Variant) -> ModelSpec:
        if variant.model in variant.redefined_models:
            return self.candidate.redefined[variant.model].spec
        return read_spec(variant.model)


def start(plan: Plan, *, actor: str, in_background: bool = True) -> Rehearsal:
    """Open a rehearsal. Unless it is `in_background`, the caller must `advance` it to its end."""
    agent, rehearsal_id = plan.candidate.agent, new_id()
    steps = [
        (step, case.key, Expectation(name=case.name, expect=case.expect, question=case.question))
        for step, case in plan.cases
    ]
    steps += [(step, "", Expectation(name="A recent step")) for step in plan.samples]
    if not steps:
        raise Conflict(
            f"{agent.name} has no cases. Save one, or try a change on its recent steps.",
            code="nothing_to_rehearse",
        )
    started = RehearsalStarted(
        changes=tuple(plan.candidate.changes),
        before=plan.variants[0],
        after=plan.variants[1] if plan.has_change else None,
        judge=plan.judge,
    )
    with transaction.atomic():
        # Paused, so that nothing summarises it, learns from it or answers in it.
        session = Session.objects.create(
            name=f"rehearsal-{rehearsal_id[-12:]}",
            title=f"Rehearsal of {agent.name}",
            agent=agent.name,
            paused=True,
        )
        _, *logged = append(session, started, *(each for _, _, each in steps), actor=actor)
        rehearsal = Rehearsal.objects.create(
            id=rehearsal_id,
            agent=agent,
            session=session,
            candidate=digest_of(plan.candidate.definition),
            has_change=plan.has_change,
            repeats=plan.repeats,
            trials=len(steps) * len(plan.variants) * plan.repeats,
            actor=actor,
        )
        Comparison.objects.bulk_create(
            Comparison(
                rehearsal=rehearsal,
                source=step.session,
                seq=step.seq,
                last=step.last,
                case_key=key,
                expectation_seq=event.seq,
            )
            for (step, key, _), event in zip(steps, logged, strict=True)
        )
        if in_background:
            jobs.enqueue(JOB, rehearsal.pk)
        audit(actor, "rehearsal.started", agent.name, rehearsal=rehearsal.pk, steps=len(steps))
    return rehearsal


def _usage_of(step: Step) -> Usage:
    if step.call and step.call.usage:
        return step.call.usage
    earlier = rows_of(step.session).filter(seq__lt=step.seq)
    read = (step.call and step.call.estimate) or earlier.aggregate(sum=Sum("tokens"))["sum"] or 0
    return Usage(input=read, output=sum(event.tokens for event in step.reply))


def _size_of(variant: Variant) -> int:
    """Count the tokens that a variant brings. A client's own prompt is not known here."""
    return estimate(variant.model_dump_json(include={"system", "tools", "orders"}))
