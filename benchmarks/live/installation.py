"""Starts the `harness` command on the throwaway console, and reads what its processes use."""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from socket import create_server
from urllib.parse import urlsplit

from django.conf import settings
from django.db import connection
from django.test import Client

from agents_app.runs.queue import runs_under_way
from sessions_app.access.users import add_user
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.append import CONSOLE
from sessions_app.models import Role
from sessions_app.work.jobs import backlog

HARNESS = Path(sys.executable).with_name("harness")
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Installation:
    """Its figures come from /proc, so they need Linux."""

    port: int
    processes: list[subprocess.Popen[bytes]]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def load(self, path: str, cookie: str) -> None:
        client = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        with closing(client):
            client.request("GET", path, headers={"cookie": cookie})
            answer = client.getresponse()
            answer.read()
        if answer.status != 200:
            raise Conflict(f"The page {path} answered with status {answer.status}.")

    def cpu_seconds(self) -> float:
        """Sum the CPU of every thread of every process, in the kernel and out of it."""
        stats = (text.rpartition(")")[2].split() for text in self._read("stat"))
        return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        pages = sum(int(text.split()[1]) for text in self._read("statm"))
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def threads(self) -> int:
        return sum(int(text.rpartition(")")[2].split()[17]) for text in self._read("stat"))

    def _read(self, name: str) -> list[str]:
        return [Path(f"/proc/{process.pid}/{name}").read_text() for process in self.processes]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--redis",
        default="",
        metavar="URL",
        help="with --postgres: run web, worker and beat on this Redis, which nothing else may use",
    )


@contextmanager
def running(options: Namespace, **variables: str) -> Iterator[Installation]:
    """Embedded, or scaled out if the options name a Redis. `variables` are HARNESS_* settings."""
    if options.postgres:
        own_database = urlsplit(options.postgres)._replace(path=connection.settings_dict["NAME"])
        variables["HARNESS_DATABASE_URL"] = own_database.geturl()
    if redis := getattr(options, "redis", ""):
        if not options.postgres:
            raise Invalid("--redis needs --postgres.")
        variables["HARNESS_REDIS_URL"] = redis
    with started(variables) as installation:
        yield installation


@contextmanager
def started(variables: Mapping[str, str], harness: Path = HARNESS) -> Iterator[Installation]:
    """From the moment that it answers."""
    port = free_port()
    commands = [["up", "--port", str(port)]]
    if "HARNESS_REDIS_URL" in variables:
        commands = [["web", "--port", str(port)], ["worker"], ["beat"]]
    environment = {**os.environ, **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each start compiles the project anew.

    installation = Installation(port, [])
    with ExitStack() as stack:
        for command in commands:
            process = subprocess.Popen(
                [harness, *command], env=environment, stdout=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            installation.processes.append(process)
        await_an_answer(installation, "/healthz")
        yield installation


def sign_in(name: str, role: Role) -> str:
    """Add a user, and return the cookie that their browser would send."""
    browser = Client()
    browser.force_login(add_user(name, role, actor=CONSOLE))
    return f"{settings.SESSION_COOKIE_NAME}={browser.cookies[settings.SESSION_COOKIE_NAME].value}"


def settle() -> None:
    """Wait until the console has no run or job left."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while runs_under_way() or backlog():
        if time.monotonic() > deadline:
            raise Conflict(f"The console still has work to do after {PATIENCE_SECONDS} s.")
        time.sleep(0.25)


def free_port() -> int:
    with create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def await_an_answer(installation: Installation, path: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline and all(p.poll() is None for p in installation.processes):
        client = HTTPConnection("127.0.0.1", installation.port, timeout=PATIENCE_SECONDS)
        with suppress(OSError):
            client.request("GET", path)
            if client.getresponse().status == 200:
                return
        time.sleep(0.02)
    raise Conflict(f"The server did not start, or does not answer {path}.")
