"""Imports conversations, and measures how well attention ranks those that went wrong."""

import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from io import StringIO
from pathlib import Path
from statistics import mean

from django.core.management import call_command

from benchmarks.console import finish_jobs
from benchmarks.results import HEADING, report
from sessions_app.errors import Invalid
from sessions_app.models import SessionStats
from sessions_app.review.stats import Stats


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("transcripts", type=Path, help="whatever `harness import` reads")
    parser.add_argument("outcomes", type=Path, help="a JSON list: 1 for each success, else 0")


def run(options: Namespace) -> None:
    call_command("import", options.transcripts, stdout=StringIO(), stderr=StringIO())
    finish_jobs()
    states = SessionStats.objects.filter(length__gt=0).order_by("pk").values_list("state")
    sessions = [Stats.model_validate_json(state) for (state,) in states]
    failed = [not outcome for outcome in json.loads(options.outcomes.read_bytes())]
    if len(failed) != len(sessions) or len(set(failed)) < 2:
        raise Invalid(f"Give {len(sessions)} outcomes, among them a success and a failure.")

    print(HEADING)
    for name in ("attention", "length"):
        scores = [getattr(each, name) for each in sessions]
        report(f"AUC of ranking by {name}", f"{_auc(scores, failed):.3f}")
    for name, count in Counter(name for each in sessions for name in each.signals).most_common():
        report(f"Sessions with {name}", f"{count} of {len(sessions)}")


def _auc(scores: list[float], failed: list[bool]) -> float:
    """The chance that a failure ranks above a success. A tie counts as half."""
    bad, good = ([s for s, f in zip(scores, failed, strict=True) if f == side] for side in (1, 0))
    return mean((one > other) + (one == other) / 2 for one in bad for other in good)
