"""A running console under test: gives it work, and waits until that is done."""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.live.installation import PATIENCE_SECONDS, Installation, started
from benchmarks.soak.world import WATCHER
from sessions_app.errors import Conflict
from sessions_app.models import AUDIT_LOG

DATABASE = "harness.sqlite3"

_WORK_LEFT = f"""
    SELECT (SELECT count(*) FROM session WHERE grown AND name <> '{AUDIT_LOG}') + count(*)
    FROM sessions_app_job WHERE due_at < datetime('now', '+10 seconds') OR failures > 0"""


@dataclass(frozen=True)
class Subject:
    """It watches the database, since polling the API would add to the CPU that is measured."""

    installation: Installation
    client: httpx2.Client
    browser: httpx2.Client
    database: sqlite3.Connection

    def run_agent(self) -> None:
        run = self.client.post(f"/api/v1/agents/{WATCHER}/runs", json={}).raise_for_status().json()
        of_the_run = "FROM agents_app_run WHERE id = ?"
        self._await_zero(f"SELECT finished_at IS NULL {of_the_run}", run["id"])
        if error := self.ask(f"SELECT error {of_the_run}", run["id"]):
            raise Conflict(f"A run failed: {error}")

    def settle(self) -> None:
        self._await_zero(_WORK_LEFT)

    def page_seconds(self, path: str) -> float:
        return self.browser.get(path).raise_for_status().elapsed.total_seconds()

    def ask(self, query: str, *values: object) -> Any:
        return self.database.execute(query, values).fetchall()[0][0]

    def _await_zero(self, query: str, *values: object) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.ask(query, *values):
            if time.monotonic() > deadline:
                raise Conflict(f"The console still has work to do after {PATIENCE_SECONDS} s.")
            time.sleep(0.025)


@contextmanager
def serving(home: Path, token: str, cookie: str) -> Iterator[Subject]:
    with started({"HARNESS_HOME": str(home), "HARNESS_EMBEDDINGS": "none"}) as installation:

        def client(**headers: str) -> httpx2.Client:
            url = installation.url
            return httpx2.Client(base_url=url, headers=headers, timeout=None, trust_env=False)

        with (
            client(authorization=f"Bearer {token}") as api,
            client(cookie=cookie) as browser,
            closing(sqlite3.connect(home / DATABASE, timeout=PATIENCE_SECONDS)) as database,
        ):
            yield Subject(installation, api, browser, database)


def copy_home(home: Path, to: Path) -> Path:
    """Copy the data folder of a console that is running, but at rest."""
    shutil.copytree(home, to, ignore=shutil.ignore_patterns(f"{DATABASE}*"))
    with (
        closing(sqlite3.connect(home / DATABASE)) as source,
        closing(sqlite3.connect(to / DATABASE)) as copy,
    ):
        source.backup(copy)
    return to
