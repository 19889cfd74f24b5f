"""The table of figures, which each benchmark prints a few rows of, in Markdown."""

import math
import sys
from collections.abc import Iterable

HEADING = "| Measure | Figure |\n|---|---|"


def report(measure: str, figure: str) -> None:
    print(f"| {measure} | {figure} |", flush=True)


def tell(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def percentile(values: Iterable[float], rank: float) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * rank / 100) - 1]
