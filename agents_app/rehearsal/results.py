"""A rehearsal's result, as the page, the API and the command show it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from agents_app.models import Comparison, Rehearsal, Version
from agents_app.oversight.budgets import tokens_of
from agents_app.rehearsal.candidates import digest_of
from agents_app.rehearsal.events import Expectation, RehearsalStarted
from agents_app.rehearsal.trials import Trial, expectation_of, start_of, trials_of
from sessions_app.log.payloads import ModelCall

Outcome = Comparison.Outcome


@dataclass(frozen=True)
class TrialResult:
    trial: Trial

    @property
    def verdict(self) -> str:
        return self.trial.ending.verdict if self.trial.ending else "not_judged"

    @property
    def reason(self) -> str:
        return self.trial.ending.reason if self.trial.ending else "It was not tried to its end."

    @property
    def requests(self) -> list[int]:
        """The `seq` of each of the agent's model calls. The judge's does not count as one."""
        return [
            e.seq for e in self.trial.model_calls if "rebuilder" not in e.payload.get("inputs", {})
        ]

    @property
    def tokens(self) -> int:
        return sum(map(tokens_of, self._calls))

    @property
    def cost(self) -> float | None:
        costs = [call.cost for call in self._calls]
        return None if None in costs or not costs else sum(filter(None, costs))

    @property
    def latency_ms(self) -> int:
        return sum(call.latency_ms for call in self._calls)

    @property
    def _calls(self) -> list[ModelCall]:
        return [e.as_a(ModelCall) for e in self.trial.model_calls if e.seq in self.requests]


@dataclass(frozen=True)
class Score:
    """How one side did on one step."""

    verdicts: list[str]

    @property
    def passed(self) -> int:
        return self.verdicts.count("passed")

    @property
    def failed(self) -> int:
        return self.verdicts.count("failed")

    @property
    def not_judged(self) -> int:
        return self.verdicts.count("not_judged")

    def __str__(self) -> str:
        doubt = f" ({self.not_judged} not judged)" if self.not_judged else ""
        return f"{self.passed} of {len(self.verdicts)}{doubt}"


@dataclass(frozen=True)
class StepResult:
    comparison: Comparison

    @cached_property
    def expectation(self) -> Expectation:
        return expectation_of(self.comparison)

    @property
    def scores(self) -> dict[str, Score]:
        rehearsal = self.comparison.rehearsal
        untried = ["not_judged"] * rehearsal.repeats
        return {s: Score(self.comparison.verdicts.get(s, untried)) for s in rehearsal.sides}

    @property
    def is_failing(self) -> bool:
        """Whether the candidate failed it at least once or, with no change, the agent did."""
        return list(self.scores.values())[-1].failed > 0

    @property
    def label(self) -> str:
        """Word the outcome. Staying the same is good or bad, so it says which."""
        if self.comparison.outcome != Outcome.SAME:
            return Outcome(self.comparison.outcome).label
        state = "failing" if self.is_failing else "passing"
        return f"Still {state}" if self.comparison.rehearsal.has_change else state.capitalize()

    @cached_property
    def trials(self) -> dict[str, list[TrialResult]]:
        trials = trials_of(self.comparison)
        sides = self.comparison.rehearsal.sides
        return {side: [TrialResult(t) for t in trials if t.side == side] for side in sides}


@dataclass(frozen=True)
class Result:
    rehearsal: Rehearsal

    @cached_property
    def started(self) -> RehearsalStarted:
        return start_of(self.rehearsal)

    @cached_property
    def steps(self) -> list[StepResult]:
        """Those that are over, with what got worse first."""
        over = (
            self.rehearsal.comparisons.exclude(outcome="").select_related("source").order_by("pk")
        )
        return sorted(
            map(StepResult, over),
            key=lambda step: (Outcome.values.index(step.comparison.outcome), not step.is_failing),
        )

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many steps had each outcome, and how many cases are `failing`."""
        counted = Counter(step.comparison.outcome for step in self.steps)
        failing = sum(step.is_failing for step in self.steps)
        return {outcome: counted[outcome] for outcome in Outcome.values} | {"failing": failing}

    @property
    def is_safe(self) -> bool:
        """Whether every step was judged, and none got worse."""
        is_done = self.rehearsal.status == Rehearsal.Status.DONE
        return is_done and not (self.counts["worse"] or self.counts["not_judged"])

    @property
    def summary(self) -> str:
        """Count the steps by their labels, as in "1 worse, 4 still passing"."""
        labels = Counter(step.label.lower() for step in self.steps)
        return ", ".join(f"{count} {label}" for label, count in labels.items())


def rehearsal_of(version: Version) -> Rehearsal | None:
    """Return the latest rehearsal that tried exactly this definition, before it was saved."""
    tried = version.agent.rehearsals.filter(candidate=digest_of(version.definition))
    earlier = tried.filter(has_change=True, created_at__lte=version.created_at)
    return earlier.order_by("created_at").last()
