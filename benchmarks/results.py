"""The table of figures and targets, which each benchmark prints a few rows of, in Markdown."""

import math
import sys
from collections.abc import Iterable

HEADING = "| Measure | Figure | Target | Met |\n|---|---|---|---|"


def report(measure: str, figure: str, target: str = "", *, met: bool | None = None) -> None:
    """Print one row. A figure with no target is there for comparison."""
    verdict = {True: "yes", False: "**no**", None: ""}[met]
    print(f"| {measure} | {figure} | {target} | {verdict} |", flush=True)


def tell(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def percentile(values: Iterable[float], rank: float) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * rank / 100) - 1]
