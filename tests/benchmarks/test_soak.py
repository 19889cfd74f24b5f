"""The soak benchmark in brief: it does each kind of work, and reports each figure."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.soak.comparison import PAGES


@pytest.mark.slow
@pytest.mark.standalone
def test_a_short_soak_reports_every_figure():
    size = ["--runs", "20", "--conversations", "12", "--turns", "1"]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", "soak", *size],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    figures = dict(re.findall(r"^\| (.+) \| (.+) \|$", done.stdout, re.M))
    assert "40 steps, 36 gateway calls" in figures["20 runs and 12 conversations"]
    assert ", 0 memories" not in figures["20 runs and 12 conversations"]
    for measure in ("Resident memory", "CPU for a run", "CPU for a gateway call", *PAGES):
        assert re.search(r"\d\.\d\dx the", figures[measure])
    assert "; a second pass, 0 events" in figures["Archiving, once all of it is old enough"]
    assert figures["Disk, archived and shrunk"] != figures["Disk"]
