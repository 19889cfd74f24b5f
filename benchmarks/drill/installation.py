"""The console under the drill: the processes and servers that it starts, and may strike."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from operator import call
from pathlib import Path
from select import select
from typing import Any
from urllib.parse import urlsplit

import psycopg

from benchmarks.drill.clients import PATIENCE_SECONDS, Failed
from tests.support.servers import Postgres, Redis, postgres_programs

HARNESS = (sys.executable, str(Path(__file__).parents[2] / "manage.py"))
LEASE_SECONDS = 4


class Process:
    """One `harness` command that runs until it is killed."""

    def __init__(self, name: str, role: str, installation: "Installation") -> None:
        self.name = name
        self.role = role
        self.port = 0
        self._installation = installation
        self._child: subprocess.Popen[str] | None = None

    @property
    def serves(self) -> bool:
        return self.role in ("up", "web")

    def start(self) -> None:
        """Return once it says that it is ready. A web process keeps its first port."""
        port = ["--port", str(self.port)] if self.serves else []
        with (self._installation.folder / f"{self.name}.log").open("a") as log:
            self._child = subprocess.Popen(
                [*HARNESS, self.role, *port],
                env=self._installation.environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        assert self._child.stdout
        has_spoken = select([self._child.stdout], [], [], PATIENCE_SECONDS)[0]
        if not (has_spoken and (greeting := self._child.stdout.readline())):
            raise Failed(f"{self.name} did not start.")
        if self.serves:
            self.port = urlsplit(greeting.strip()).port or 0

    def stop(self) -> None:
        """`kill -9`"""
        if child := self._child:
            self._child = None
            with child:
                child.kill()

    def send(self, number: signal.Signals) -> None:
        assert self._child
        self._child.send_signal(number)

    def require_alive(self) -> None:
        if self._child and (status := self._child.poll()) is not None:
            raise Failed(f"{self.name} ended by itself, with status {status}.")


@dataclass
class Installation:
    folder: Path
    """It holds the data folder, and what each process wrote to standard error."""
    environment: dict[str, str]
    processes: list[Process] = field(default_factory=list)
    servers: dict[str, Postgres | Redis] = field(default_factory=dict)

    @property
    def urls(self) -> list[str]:
        return [f"http://127.0.0.1:{each.port}" for each in self.processes if each.serves]

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*HARNESS, *arguments],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=10 * PATIENCE_SECONDS,
        )

    def output_of(self, *arguments: str) -> str:
        if (done := self.run(*arguments)).returncode:
            raise Failed(f"harness {arguments[0]}: {done.stderr}")
        return done.stdout.strip()

    def apply(self, agent_file: str) -> None:
        (path := self.folder / "agents.toml").write_text(agent_file)
        self.output_of("apply", str(path))

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Read the database itself, for what no route shows."""
        if url := self.environment.get("HARNESS_DATABASE_URL"):
            with psycopg.connect(url) as server:
                return server.execute(sql).fetchall()
        [file] = Path(self.environment["HARNESS_HOME"]).glob("*.sqlite3")
        with closing(sqlite3.connect(file)) as database:
            return database.execute(sql).fetchall()

    def times_logged(self, words: str) -> int:
        return sum(log.read_text().count(words) for log in self.folder.glob("*.log"))


@contextmanager
def installed(folder: Path, extra: dict[str, str], *, scaled_out: bool) -> Iterator[Installation]:
    inherited = {name: value for name, value in os.environ.items() if "HARNESS_" not in name}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each start compiles the project anew.
    settings = {
        "DJANGO_SETTINGS_MODULE": "harness_site.settings",
        "HARNESS_HOME": str(folder / "home"),
        "HARNESS_EMBEDDINGS": "none",
        "HARNESS_LEASE_SECONDS": str(LEASE_SECONDS),
        "HARNESS_WORKERS": "8",
    }
    installation = Installation(folder, inherited | settings | extra)
    roles = {"console": "up"}

    with ExitStack() as stack:
        if scaled_out:
            if not (postgres_programs() and shutil.which("redis-server")):
                raise Failed("Scaling out needs PostgreSQL's initdb and redis-server.")
            postgres = stack.enter_context(Postgres(durable=True))
            redis = stack.enter_context(Redis())
            installation.servers = {"PostgreSQL": postgres, "Redis": redis}
            installation.environment["HARNESS_DATABASE_URL"] = postgres.new_database()
            installation.environment["HARNESS_REDIS_URL"] = redis.url
            roles = {f"{role}-{n}": role for role in ("web", "worker", "beat") for n in (1, 2)}
        for name, role in roles.items():
            installation.processes.append(process := Process(name, role, installation))
            stack.callback(process.stop)
        at_once(process.start for process in installation.processes)
        yield installation


def at_once(deeds: Iterable[Callable[[], object]]) -> None:
    with ThreadPoolExecutor() as threads:
        list(threads.map(call, deeds))
