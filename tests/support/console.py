"""The real `harness` command, and the server that it starts, on a data folder of their own."""

import os
import signal
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

INSTALLED = os.environ.get("TEST_HARNESS")
"""An installed `harness` command to test, in place of this checkout's."""
HARNESS = [INSTALLED] if INSTALLED else [sys.executable, Path(__file__).parents[2] / "manage.py"]


def eventually(condition, timeout=30):
    """Return the first true value of `condition()`. The time-out only keeps a failure finite."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.05)
    return value


class Console:
    def __init__(self, home):
        self.home = home
        self.env = {key: value for key, value in os.environ.items() if "HARNESS_" not in key}
        self.env["HARNESS_HOME"] = str(home)
        self.env["HARNESS_EMBEDDINGS"] = "none"
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each start compiles the project anew.
        self.process = None
        self.port = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()

    def run(self, *arguments, check=True):
        done = subprocess.run(
            [*HARNESS, *map(str, arguments)],
            env=self.env,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def apply(self, toml):
        path = self.home.parent / "agents.toml"
        path.write_text(toml)
        return self.run("apply", path)

    def start(self, *arguments):
        """Start `harness up`, on the same port as before if it has run. Sets `link` and `url`."""
        with self._errors.open("a") as errors:
            self.process = subprocess.Popen(
                [*HARNESS, "up", "--port", str(self.port), *arguments],
                env=self.env,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.link = self.process.stdout.readline().strip()
        assert self.link.startswith("http"), self.errors
        self.port = urlsplit(self.link).port
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def interrupt(self):
        """Press Ctrl-C, and return the exit status."""
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(timeout=30)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()

    @property
    def errors(self):
        return self._errors.read_text()

    @property
    def _errors(self):
        return self.home.parent / "stderr.log"

    @cached_property
    def token(self):
        return self.run("token", "create", "test", "--role", "admin").stdout.strip()

    def get(self, path, **query):
        return self._request("GET", path, params=query)

    def post(self, path, body=None):
        return self._request("POST", path, json=body)

    def put(self, path, body):
        return self._request("PUT", path, json=body)

    def events(self, session):
        found, after = [], 0
        while after is not None:
            page = self.get(f"/sessions/{session}/events", after=after, limit=1000)
            found, after = found + page["events"], page["next"]
        return found

    def finished(self, run):
        """Wait for the run to end, and return it."""

        def ended():
            now = self.get(f"/runs/{run['id']}")
            return now["finished_at"] and now

        return eventually(ended)

    def _request(self, method, path, **options):
        response = httpx2.request(
            method,
            f"{self.url}/api/v1{path}",
            headers={"authorization": f"Bearer {self.token}"},
            timeout=60,
            trust_env=False,
            verify=False,  # Plain HTTP: this only saves loading the certificates each time.
            **options,
        )
        assert response.is_success, response.text
        return response.json()
