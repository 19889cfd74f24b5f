"""`harness rehearse`: tries an agent file on the agents' cases, without applying it."""

import json
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from agents_app.api.rehearsals import ServedRehearsal
from agents_app.rehearsal.candidates import candidates_in
from agents_app.rehearsal.plans import REPEATS, Plan, start
from agents_app.rehearsal.results import Result
from agents_app.rehearsal.running import advance, cancel
from agents_app.setup.agent_file import read_agent_file
from sessions_app.errors import Conflict, Invalid, Refusal
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand
from sessions_app.templatetags.figures import dollars
from sessions_app.values import inert


class Command(ConsoleCommand):
    help = "Try a TOML file's agents on their cases, without applying it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--repeats", type=int, default=REPEATS, help="tries of each step")
        parser.add_argument("--recent", type=int, default=0, help="recent steps to try as well")
        parser.add_argument("--json", action="store_true", dest="as_json")

    def handle(self, *, file: Path, repeats: int, recent: int, as_json: bool, **_: Any) -> None:
        try:
            content = read_agent_file(file)
            plans = [Plan(candidate, repeats, recent) for candidate in candidates_in(content)]
        except Refusal as refusal:
            raise Invalid(f"{file}: {refusal}") from refusal
        ready = {plan.candidate.agent.name: plan for plan in plans if plan.cases or plan.samples}
        for name in sorted(content.agents.keys() - ready.keys()):
            self.tell(f"Note: {name} has no cases here, so nothing was tried.")

        results = [self._rehearse(plan) for plan in ready.values()]
        if as_json:
            served = [ServedRehearsal.of(r.rehearsal).model_dump(mode="json") for r in results]
            self.stdout.write(json.dumps({"rehearsals": served}, indent=2))
        else:
            for result in results:
                self.stdout.write(inert("\n".join(_table(result))))
        if unsafe := [result for result in results if not result.is_safe]:
            raise CommandError("; ".join(f"{r.rehearsal.agent}: {r.summary}" for r in unsafe) + ".")

    def _rehearse(self, plan: Plan) -> Result:
        expected = plan.estimate
        cost = "at an unknown price" if expected.cost is None else f"for {dollars(expected.cost)}"
        self.tell(
            f"{plan.candidate.agent}: expecting {expected.calls:,} model call(s), "
            f"of {expected.tokens:,} tokens in all, {cost}."
        )
        rehearsal = start(plan, actor=COMMAND_LINE, in_background=False)
        try:
            while advance(rehearsal, plan.candidate.redefined):
                pass
        finally:
            with suppress(Conflict):  # It has ended, unless this was interrupted.
                cancel(rehearsal, actor=COMMAND_LINE)
        return Result(rehearsal)


def _table(result: Result) -> Iterator[str]:
    rehearsal = result.rehearsal
    yield f"{rehearsal.agent}: {' '.join(result.started.changes) or 'Nothing is changed.'}"
    rows = [["OUTCOME", *(side.upper() for side in rehearsal.sides), "CASE"]]
    reasons: dict[str, None] = {}
    for step in result.steps:
        own = step.comparison
        scores = [str(score) if own.case_key else "-" for score in step.scores.values()]
        name = step.expectation.name if own.case_key else f"Event {own.seq} of {own.source.name}"
        rows.append([step.label.lower(), *scores, name])
        trials = (trial for side in step.trials.values() for trial in side)
        reasons |= dict.fromkeys(t.reason for t in trials if t.verdict == "not_judged")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield from (f"  Not judged: {reason}" for reason in reasons)
    yield f"{result.summary}. {rehearsal.error}".strip()
    yield f"In full: {rehearsal.get_absolute_url()}"
