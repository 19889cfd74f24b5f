"""Compares a benchmark with an earlier commit's own copy of it, in alternating turns."""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.results import report, tell
from sessions_app.errors import Conflict, Invalid

ROOT = Path(__file__).parents[1]
_NUMBER = re.compile(r"(\d[\d,]*(?:\.\d+)?)( ?[a-zA-Z%][\w/]*)?")

Figures = dict[str, list[str]]
"""For each measure, what each turn printed."""


def compare(arguments: list[str], commit: str, turns: int) -> None:
    """Report the first number of each row, as the median of the turns, beside the commit's."""
    folder = installed(commit)
    then: Figures = defaultdict(list)
    now: Figures = defaultdict(list)
    sides = [(folder, folder / "benchmarks/.venv/bin/python", then), (ROOT, sys.executable, now)]
    for turn in range(turns):
        for root, python, figures in sides[:: -1 if turn % 2 else 1]:
            command = [str(python), "-m", "benchmarks", *arguments]
            done = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True)
            if done.returncode:
                raise Conflict(f"It failed in {root}.")
            for measure, figure in re.findall(r"^\| ([^|]+) \| ([^|]+) \|", done.stdout, re.M):
                tell(f"{commit if figures is then else 'Now'}: {measure}: {figure}")
                figures[measure].append(figure)
    for measure, figure in compared(now, then, commit).items():
        report(measure, figure)


def compared(now: Figures, then: Figures, commit: str) -> dict[str, str]:
    """Pair each measure with the earlier one that it begins with, whatever sizes either names."""
    earlier = {_without_sizes(measure): figures for measure, figures in then.items()}
    rows = {}
    for measure, figures in now.items():
        if ours := _first_number(figures):
            alike = [each for each in earlier if _without_sizes(measure).startswith(each)]
            theirs = _first_number(earlier[max(alike, key=len)]) if alike else None
            rows[measure] = f"{ours[0]:,g}{ours[1]}"
            if theirs and theirs[0]:
                rows[measure] += f", {ours[0] / theirs[0]:.2f}x the {theirs[0]:,g} of {commit}"
    return rows


def _without_sizes(measure: str) -> str:
    return re.sub(r"\d[\d,]{2,}", "", measure)


def _first_number(figures: list[str]) -> tuple[float, str] | None:
    found = [each for figure in figures if (each := _NUMBER.search(figure))]
    values = [float(each[1].replace(",", "")) for each in found]
    return (median(values), found[0][2] or "") if found else None


def installed(commit: str) -> Path:
    """Unpack the commit under `.earlier`, with the environments that its own Makefile builds."""
    resolve = [
        "git",
        "rev-parse",
        "--verify",
        "--quiet",
        "--end-of-options",
        f"{commit}^{{commit}}",
    ]
    if not (
        sha := subprocess.run(resolve, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    ):
        raise Invalid(f"There is no commit {commit!r}.")
    if not (folder := ROOT / ".earlier" / sha).exists():
        folder.mkdir(parents=True)
        files = subprocess.run(["git", "archive", sha], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x"], cwd=folder, input=files.stdout, check=True)
    uv = shutil.which("uv") or ROOT / ".uv/bin/uv"
    build = ["make", "bench", "ARGS=--help", f"UV={uv}"]
    subprocess.run(build, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return folder
