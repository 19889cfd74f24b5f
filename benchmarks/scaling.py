"""What ingest and gateway calls cost on PostgreSQL, with one, two or more processes of each kind.

`beat` is held still while the requests are served, and then let go to have the workers follow them
up. So each kind has the cores to itself, and its rate shows. The database must be on this host.
"""

import os
import signal
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

from django.db import connection

from benchmarks.gateway.clients import (
    FIRST_WORD,
    LAST_WORD,
    PATHS,
    Conversation,
    Endpoint,
    add_coder,
)
from benchmarks.gateway.model import CHUNK_CHARS, CHUNKS, Model
from benchmarks.live.installation import HARNESS, Installation, await_an_answer, free_port, settle
from benchmarks.results import report
from benchmarks.store.logs import BATCH
from benchmarks.store.posting import Poster, send
from benchmarks.store.race import timed
from benchmarks.store.talk import Talk
from tests.support.servers import Postgres, Redis

CLIENTS_OF_A_PROCESS = 2
REPLY = FIRST_WORD + (Talk().answer() * 20)[: (CHUNKS - 2) * CHUNK_CHARS] + LAST_WORD

Call = Callable[[], object]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2, 4], help="of each kind")
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--batches", type=int, default=8, help="in a round")
    parser.add_argument("--conversations", type=int, default=40, help="each calls once a round")
    parser.add_argument("--messages", type=int, default=200, help="in a conversation")


def run(options: Namespace) -> None:
    if not options.postgres:
        with Postgres(durable=True) as server:
            again = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--postgres", server.url]
            subprocess.run(again, check=True)
        return
    with Model() as model:
        model.will_say(PATHS["openai"], REPLY)
        token = add_coder(model.url)
        for processes in options.processes:
            with _started(processes, options.postgres) as cluster:
                for load in options.loads:
                    LOADS[load](cluster, token, options)


@dataclass
class Spent:
    served: float = 0
    followed: float = 0
    """The seconds that the requests took, and then the background work."""
    cpu: Counter[str] = field(default_factory=Counter)

    def in_words(self, count: int, what: str, unit: str, scale: float) -> str:
        each = ", ".join(f"{part} {cpu / count * scale:,.1f}" for part, cpu in self.cpu.items())
        rates = f"{count / self.served:,.0f} {what}/s served, {count / self.followed:,.0f} followed"
        return f"{rates} up; {unit} of CPU each: {each}"


@dataclass(frozen=True)
class Cluster:
    webs: list[Installation]
    workers: Installation
    beat: Installation

    def measure(self, rounds: Sequence[Sequence[Call]]) -> Spent:
        """Make each round's calls, two at a time for each `web`. The first round only warms up."""
        settle()  # Or `beat` might be stopped while it has a session locked.
        self._round(rounds[0], Spent())
        spent = Spent()
        for calls in rounds[1:]:
            self._round(calls, spent)
        return spent

    def _round(self, calls: Sequence[Call], spent: Spent) -> None:
        [beat], before = self.beat.processes, self._cpu()
        beat.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor(CLIENTS_OF_A_PROCESS * len(self.webs)) as clients:
            spent.served += timed(lambda: list(clients.map(lambda call: call(), calls)))
        beat.send_signal(signal.SIGCONT)
        spent.followed += timed(settle)
        spent.cpu.update({part: cpu - before[part] for part, cpu in self._cpu().items()})

    def _cpu(self) -> dict[str, float]:
        return {
            "web": sum(web.cpu_seconds() for web in self.webs),
            "workers": self.workers.cpu_seconds(),
            "beat": self.beat.cpu_seconds(),
            "PostgreSQL": _database_cpu(),
        }


def _ingest(cluster: Cluster, token: str, options: Namespace) -> None:
    """Two kinds of batch tell the cost of an event from that of visiting its session."""
    for sessions in (1, 100):
        _post_batches(cluster, token, options, sessions)


def _post_batches(cluster: Cluster, token: str, options: Namespace, sessions: int) -> None:
    """Each batch of a round has so many sessions of its own."""
    webs, messages, posters = cluster.webs, Talk().messages(), []
    for batch in range(options.batches):
        stem = f"posted-{len(webs)}-{sessions}-{batch}"
        names = [f"{stem}-{number}" for number in range(sessions)]
        posters.append(Poster(webs[batch % len(webs)].url, token, names))
    rounds = [
        [partial(send, *poster.requests_for(list(islice(messages, BATCH)))) for poster in posters]
        for _ in range(options.rounds + 1)
    ]
    events = options.rounds * options.batches * BATCH
    figure = cluster.measure(rounds).in_words(events, "events", "µs", 1e6)
    report(
        f"Ingest, {BATCH // sessions:,} events to a session, {len(webs)} of each process", figure
    )


class _Conversation(Conversation):
    """Its model always says the same, so that any number can call it at once."""

    def next_turn(self) -> tuple[bytes, str]:
        body, _ = super().next_turn()
        self._history[-1]["content"] = REPLY
        return body, REPLY


def _gateway(cluster: Cluster, token: str, options: Namespace) -> None:
    """A conversation takes each call to the next `web`, as behind a plain load balancer."""
    webs = [Endpoint(web.port, "/gateway/coder", token) for web in cluster.webs]
    seeds = (len(webs) << 32 | number for number in range(options.conversations))
    talks = [_Conversation("openai", options.messages, seed) for seed in seeds]
    rounds = [
        [
            partial(webs[number % len(webs)].call, talk.path, talk.next_turn()[0])
            for number, talk in enumerate(talks, turn)
        ]
        for turn in range(options.rounds + 1)
    ]
    figure = cluster.measure(rounds).in_words(options.rounds * len(talks), "calls", "ms", 1e3)
    report(f"Gateway calls, {len(webs)} of each process", figure)


LOADS = {"ingest": _ingest, "gateway": _gateway}


@contextmanager
def _started(processes: int, postgres_url: str) -> Iterator[Cluster]:
    with ExitStack() as stack:
        database = urlsplit(postgres_url)._replace(path=connection.settings_dict["NAME"])
        environment = os.environ | {
            "HARNESS_DATABASE_URL": database.geturl(),
            "HARNESS_REDIS_URL": stack.enter_context(Redis()).url,
            "HARNESS_EMBEDDINGS": "none",
        }

        def start(*command: str) -> subprocess.Popen[bytes]:
            process = subprocess.Popen([HARNESS, *command], env=environment, stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        ports = [free_port() for _ in range(processes)]
        webs = [Installation(port, [start("web", "--port", str(port))]) for port in ports]
        workers, beat = [start("worker") for _ in ports], start("beat")
        for web in webs:
            await_an_answer(web, "/healthz")
        for process in (*workers, beat):
            assert process.stdout and process.stdout.readline(), "It ended before it was ready."
        yield Cluster(webs, Installation(0, workers), Installation(0, [beat]))


def _database_cpu() -> float:
    """Return the CPU seconds of the server's processes, those that have ended too."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        [backend] = cursor.fetchone()
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            stats[path.parent.name] = path.read_text().rpartition(")")[2].split()
    server = stats[str(backend)][1]
    family = (stat for pid, stat in stats.items() if server in (pid, stat[1]))
    return sum(int(ticks) for stat in family for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")
