"""A rehearsal's result: what got worse first, and each step's replies side by side."""

from dataclasses import dataclass
from functools import cached_property

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from agents_app.models import Comparison
from agents_app.rehearsal.access import rehearsal_for
from agents_app.rehearsal.results import Result, Score, StepResult, TrialResult
from agents_app.rehearsal.running import cancel
from agents_app.setup.versions import MAX_DIFF_LINES, DiffLine, diff_of
from sessions_app.access.policy import principal_of
from sessions_app.log.token_count import clip
from sessions_app.models import Role
from sessions_app.pages.responses import done
from sessions_app.values import dumps, inert

PAGE = 20
LINE_CHARS = 2_000


@dataclass(frozen=True)
class Side:
    name: str
    score: Score
    trials: list[TrialResult]
    shown: TrialResult
    lines: list[DiffLine]


@dataclass(frozen=True)
class StepCard:
    step: StepResult

    @cached_property
    def sides(self) -> list[Side]:
        shown = {side: self._telling(side) for side in self.step.trials}
        old, new = (_lines_of(shown.get(side, shown["before"])) for side in ("before", "after"))
        lines = diff_of(old, new, MAX_DIFF_LINES) or [DiffLine(" ", line) for line in old]
        return [
            Side(
                side,
                self.step.scores[side],
                trials,
                shown[side],
                [line for line in lines if line.sign != ("+" if side == "before" else "-")],
            )
            for side, trials in self.step.trials.items()
        ]

    def _telling(self, side: str) -> TrialResult:
        """Choose the trial that shows the outcome: a pass on the side that won, else a failure."""
        winner = {Comparison.Outcome.WORSE: "before", Comparison.Outcome.BETTER: "after"}
        has_won = side == winner.get(Comparison.Outcome(self.step.comparison.outcome))
        wanted = "passed" if has_won else "failed"
        return min(self.step.trials[side], key=lambda t: (t.verdict != wanted, not t.trial.replies))


@require_safe
@never_cache
def show(request: HttpRequest, rehearsal_id: str) -> HttpResponse:
    principal = principal_of(request)
    result = Result(rehearsal_for(principal, rehearsal_id))
    values = {"principal": principal, "result": result, "agent": result.rehearsal.agent}
    if "brief" in request.GET:
        return render(request, "rehearsal/brief.html", values)
    page = Paginator(result.steps, PAGE).get_page(request.GET.get("page"))
    before, after = result.started.before, result.started.after
    reworded = []
    if before and after and after.system is not None:
        reworded = diff_of((before.system or "").splitlines(), after.system.splitlines())
    values |= {"page": page, "cards": [StepCard(step) for step in page], "reworded": reworded}
    return render(request, "rehearsal/result.html", values)


@require_POST
def stop(request: HttpRequest, rehearsal_id: str) -> HttpResponse:
    principal = principal_of(request)
    cancel(
        rehearsal := rehearsal_for(principal, rehearsal_id, Role.OPERATOR), actor=principal.actor
    )
    return done(request, rehearsal.get_absolute_url())


def _lines_of(result: TrialResult) -> list[str]:
    lines: list[str] = []
    for reply in result.trial.replies:
        lines += filter(str.strip, reply.text.splitlines())
        lines += (f"→ {call.tool} {dumps(call.args)}" for call in reply.calls)
    return [inert(clip(line, LINE_CHARS, " … ")) for line in lines[:MAX_DIFF_LINES]]
