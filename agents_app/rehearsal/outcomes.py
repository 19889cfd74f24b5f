"""Decides from a step's trials whether the change made it better or worse. Pure."""

from collections.abc import Callable, Sequence

from agents_app.models import Comparison
from agents_app.rehearsal.trials import Trial

Outcome = Comparison.Outcome
_DETAILS: tuple[Callable[[Trial], object], ...] = (
    lambda trial: [call.args for call in trial.calls],
    lambda trial: trial.text,
)


def outcome_of(comparison: Comparison, trials: Sequence[Trial]) -> Outcome:
    before = [trial for trial in trials if trial.side == "before"]
    after = [trial for trial in trials if trial.side == "after"] or before
    if comparison.case_key:
        return _of_a_case(_verdicts(before), _verdicts(after))
    return Outcome.NOT_JUDGED if "not_judged" in _verdicts(trials) else _of_a_sample(before, after)


def _verdicts(trials: Sequence[Trial]) -> list[str]:
    return [trial.ending.verdict if trial.ending else "not_judged" for trial in trials]


def _of_a_case(before: list[str], after: list[str]) -> Outcome:
    """A trial that was not judged might have gone either way, so it can only leave a doubt."""
    if after.count("passed") + after.count("not_judged") < before.count("passed"):
        return Outcome.WORSE
    if "not_judged" in (*before, *after):
        return Outcome.NOT_JUDGED
    return Outcome.BETTER if after.count("passed") > before.count("passed") else Outcome.SAME


def _of_a_sample(before: list[Trial], after: list[Trial]) -> Outcome:
    """Arguments and text count only where the agent as it is agrees with itself on them."""
    was, now = ({tuple(c.tool for c in trial.calls) for trial in side} for side in (before, after))
    if was != now:
        return Outcome.CHANGED
    for detail in _DETAILS:
        usual = detail(before[0])
        if all(detail(t) == usual for t in before) and any(detail(t) != usual for t in after):
            return Outcome.CHANGED
    return Outcome.UNCHANGED
