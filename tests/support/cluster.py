"""A scaled-out installation: real `web`, `worker` and `beat` processes on PostgreSQL and Redis."""

import subprocess
from urllib.parse import urlsplit

from tests.support.console import HARNESS, Console


class Node:
    """One process. Started again, a `web` keeps its port."""

    def __init__(self, role, arguments, env, log):
        self.role, self.env = role, env
        self.port = 0
        self._arguments, self._log = arguments, log

    def launch(self):
        port = ["--port", str(self.port)] if self.role == "web" else []
        with self._log.open("a") as errors:
            self.process = subprocess.Popen(
                [*HARNESS, self.role, *port, *self._arguments],
                env=self.env,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        return self

    def wait_until_ready(self):
        line = self.process.stdout.readline().strip()
        assert line, self.errors
        if self.role == "web":
            self.url, self.port = line, urlsplit(line).port
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def terminate(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(timeout=60)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    @property
    def errors(self):
        return self._log.read_text()


class Cluster(Console):
    """Its commands and requests are those of a `Console`. Requests go to the first `web`."""

    def __init__(self, home, database_url, redis_url):
        super().__init__(home)
        self.env |= {"HARNESS_DATABASE_URL": database_url, "HARNESS_REDIS_URL": redis_url}
        self.nodes = []

    def launch(self, role, *arguments, **env):
        log = self.home.parent / f"{role}-{len(self.nodes)}.log"
        self.nodes.append(Node(role, arguments, self.env | env, log).launch())
        return self.nodes[-1]

    def spawn(self, role, *arguments, **env):
        return self.launch(role, *arguments, **env).wait_until_ready()

    def start(self, *roles):
        """Start these all at once, or else one of each, and return them."""
        nodes = [self.launch(role) for role in roles or ("web", "worker", "beat")]
        return [node.wait_until_ready() for node in nodes]

    def kill(self):
        for node in self.nodes:
            node.kill()

    @property
    def url(self):
        return next(node.url for node in self.nodes if node.role == "web")

    @property
    def errors(self):
        return "".join(node.errors for node in self.nodes)
