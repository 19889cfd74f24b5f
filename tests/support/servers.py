"""Throwaway PostgreSQL and Redis servers on loopback, which can be stopped and started again."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import psycopg
import redis


def postgres_programs() -> Path | None:
    """The folder that holds `initdb`. Debian keeps it off the path."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(found).resolve().parent if found else None


def new_database(server_url: str) -> str:
    """Create an empty database beside the one that the URL names, and return its URL."""
    name = f"throwaway_{secrets.token_hex(6)}"
    _administer(server_url, f"CREATE DATABASE {name}")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


def drop_database(url: str) -> None:
    _administer(url, f"DROP DATABASE {urlsplit(url).path[1:]} WITH (FORCE)")


class Postgres:
    def __init__(self, *, durable: bool = False) -> None:
        """Only a `durable` one waits for the disk. Either keeps its commits across `stop`."""
        self.port = _free_port()
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"
        self._durable = durable
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="harness-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N")
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def new_database(self) -> str:
        return new_database(self.url)

    def start(self) -> None:
        options = (
            f"-p {self.port} -k {self._folder} -c listen_addresses=127.0.0.1"
            f" -c max_connections=300 -c fsync={'on' if self._durable else 'off'}"
        )
        self._run("pg_ctl", "-w", "-l", str(self._folder / "log"), "-o", options, "start")

    def stop(self, mode: str = "immediate") -> None:
        """`immediate` is a crash, and `fast` an orderly shutdown."""
        self._run("pg_ctl", "-w", "-m", mode, "stop")

    def restart(self, mode: str = "immediate") -> None:
        self.stop(mode)
        self.start()

    def _run(self, program: str, *arguments: str) -> None:
        folder = postgres_programs()
        assert folder, "PostgreSQL is not installed."
        done = subprocess.run(
            [folder / program, "-D", self._folder / "data", *arguments],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr


class Redis:
    """It saves nothing, so it always starts empty."""

    def __init__(self, tls: tuple[Path, Path] | None = None) -> None:
        """With `tls`, a certificate and its key, it speaks nothing else."""
        self.port = _free_port()
        self.url = f"{'rediss' if tls else 'redis'}://127.0.0.1:{self.port}/0"
        self._listening = ["--port", str(self.port)]
        self._trust = {"ssl_ca_certs": str(tls[0])} if tls else {}
        if tls:
            self._listening = [
                *("--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"),
                *("--tls-cert-file", str(tls[0]), "--tls-key-file", str(tls[1])),
            ]

    def __enter__(self) -> Self:
        self._folder = tempfile.mkdtemp(prefix="harness-redis-")
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        self.process = subprocess.Popen(
            ["redis-server", "--bind", "127.0.0.1", *self._listening, "--save", ""],
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
        )
        while not self._answers():
            assert self.process.poll() is None, "Redis did not start."
            time.sleep(0.02)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def _answers(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, **self._trust) as client:
                return bool(client.ping())
        except redis.ConnectionError:
            return False


def _administer(url: str, statement: str) -> None:
    maintenance = urlsplit(url)._replace(path="/postgres").geturl()
    with psycopg.connect(maintenance, autocommit=True) as database:
        database.execute(statement)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port
