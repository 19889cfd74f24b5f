"""One drill from start to finish: set to work, strike, wait for recovery, and gather evidence."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from random import Random
from urllib.parse import urlsplit

import httpx2

from agents_app.gateway.holds import MAY_HAVE_RUN
from agents_app.models import HeldRequest
from benchmarks.drill.checks import Evidence
from benchmarks.drill.clients import (
    LEDGER,
    PATIENCE_SECONDS,
    SESSIONS,
    Api,
    Clients,
    Failed,
    repeating,
)
from benchmarks.drill.faults import NEIGHBOUR, Fault, deal, possible_faults
from benchmarks.drill.installation import Installation, at_once
from benchmarks.drill.neighbour import Neighbour, Neighbourhood
from benchmarks.drill.outsiders import SPOKEN, OutsideModel, Outsider
from benchmarks.drill.viewers import PageViewer, StreamViewer
from benchmarks.drill.world import AGENTS, World
from benchmarks.results import tell

_SESSIONS_WITH_HOLDS = (
    f"SELECT name FROM session JOIN {HeldRequest._meta.db_table} ON session.id = session_id"
)


@dataclass
class Record:
    """What the drill did, and how much of it met work in flight."""

    faults: Counter[str] = field(default_factory=Counter)
    recoveries: list[float] = field(default_factory=list)
    """In seconds, for each round."""
    undisturbed: list[tuple[float, float]] = field(default_factory=list)
    """The healthy agent's times until its notification and its end, before each bad neighbour."""
    beside_neighbour: list[tuple[float, float]] = field(default_factory=list)
    disturbed: dict[str, int] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """Answers that no client should get."""


class Exercise:
    def __init__(
        self,
        installation: Installation,
        world: World,
        model: OutsideModel,
        neighbourhood: Neighbourhood,
        seed: int,
    ) -> None:
        self.installation = installation
        self.world = world
        self.model = model
        self.record = Record()
        # Threads draw in no fixed order, so the faults have a generator to themselves.
        self._chance, shared = Random(seed), Random(seed)

        token = installation.output_of("token", "create", "drill", "--role", "admin")
        self.api = Api(installation.urls, token, shared)
        self.clients = Clients(self.api, world, shared)
        self.outsiders = [
            Outsider(self.api, protocol, streams=streams, chance=shared)
            for protocol in SPOKEN
            for streams in (True, False)
        ]
        self.neighbour = Neighbour(neighbourhood, self.api, self._await)
        self._leaving = threading.Event()
        cookie = self._sign_in()
        self.streams = [StreamViewer(self.api, name, self._leaving) for name in SESSIONS]
        self.pages = [PageViewer(self.api, name, self._leaving, cookie) for name in SESSIONS[1:]]

    def run(self, count: int) -> Evidence:
        self.api.post("/sessions", {"name": LEDGER})
        self.installation.apply(self.neighbour.server.agent_file())
        self.neighbour.move_in()
        self.installation.apply(self.world.agent_file(scheduled=True) + self.model.agent_file())
        clients, errors = self.clients, self.record.errors
        watching = [(viewer.follow, 0.25) for viewer in (*self.streams, *self.pages)]
        writing = [(clients.write_events, 0.7)] * 2
        conversing = [(outsider.converse, 1) for outsider in self.outsiders]

        with repeating(errors, *watching, (clients.work_the_inbox, 0.6)):
            try:
                with repeating(errors, *writing, *conversing, (clients.give_feedback, 2)):
                    self._await_recovery()
                    faults = [*possible_faults(self.installation, self.world), self._neighbour()]
                    for together in deal(faults, count, self._chance):
                        self._strike(together)
                self._wind_down()
                return self._evidence()
            finally:
                self._leaving.set()

    def _neighbour(self) -> Fault:
        misbehaviour = ExitStack()

        def strike() -> None:
            self.record.undisturbed.append(self.neighbour.time_the_healthy_agent())
            misbehaviour.enter_context(self.neighbour.misbehaving())
            self.record.beside_neighbour.append(self.neighbour.time_the_healthy_agent())

        return Fault(NEIGHBOUR, "neighbour", strike, misbehaviour.close)

    def _strike(self, faults: list[Fault]) -> None:
        """Half of the rounds wait for a write tool to be running, when a fault matters most."""
        if self._chance.random() < 0.3:
            self.clients.cancel_a_run()
        self.world.write_began.clear()
        if self._chance.random() < 0.5:
            self.world.write_began.wait(PATIENCE_SECONDS)
        else:
            time.sleep(self._chance.uniform(0, 2))
        for fault in faults:
            fault.strike()
        time.sleep(max(fault.seconds for fault in faults) + self._chance.uniform(0, 2))
        # As after a power cut, the servers come back before the processes that need them.
        at_once(fault.mend for fault in faults if fault.victim in self.installation.servers)
        at_once(fault.mend for fault in faults if fault.victim not in self.installation.servers)

        self.record.faults.update(fault.kind for fault in faults)
        mended = time.monotonic()
        tell(f"{self.record.faults.total()}: {', '.join(fault.kind for fault in faults)}")
        self._await_recovery()
        self.record.recoveries.append(time.monotonic() - mended)

    def _await_recovery(self) -> None:
        """Wait for recovery before the next restart or cancellation, which could bring it about."""
        since, acknowledged = time.time_ns(), len(self.clients.acknowledged)
        replies = {outsider: outsider.replies for outsider in self.outsiders}
        self._await("A write", lambda: len(self.clients.acknowledged) > acknowledged)
        for stream in self.streams[: len(AGENTS)]:
            self._await(f"Work by {stream.session}", partial(stream.saw_a_run_advance, since))
        self._await(
            "A reply to each of the gateway's clients",
            lambda: all(each.replies > before for each, before in replies.items()),
        )

    def _wind_down(self) -> None:
        self.installation.apply(self.world.agent_file(scheduled=False))

        def is_idle() -> bool:
            states = ("queued", "running", "waiting")
            busy = any(self.api.get("/runs", status=state)["runs"] for state in states)
            return not (busy or self.api.get("/status")["backlog"] or self._inbox())

        self._await("The end of all runs and jobs", is_idle)

    def _inbox(self) -> list[object]:
        return self.api.get("/approvals", status="pending")["approvals"]

    def _evidence(self) -> Evidence:
        logs = {
            name: self.api.everything(f"/sessions/{name}/events", "events") for name in SESSIONS
        }
        viewers = (*self.streams, *self.pages)
        self._await(
            "The last event's arrival at every viewer",
            lambda: all(each.cursor >= len(logs[each.session]) for each in viewers),
        )
        approvals = self.api.everything("/approvals", "approvals")
        verified = self.installation.run("verify")
        evidence = Evidence(
            logs=logs,
            runs=[run for run in self.api.everything("/runs", "runs") if run["agent"] in AGENTS],
            acknowledged=self.clients.acknowledged,
            executions=self.world.executions,
            streams={each.session: each.events for each in self.streams},
            pages={each.session: each.shown for each in self.pages},
            cards=[each for each in approvals if each["agent"].startswith("outside-")],
            received=sum((each.received for each in self.outsiders), Counter[str]()),
            illegal_requests=self.model.violations,
            holds=[name for (name,) in self.installation.query(_SESSIONS_WITH_HOLDS)],
            verify_status=verified.returncode,
            verify_output=(verified.stdout + verified.stderr).strip(),
        )
        outcomes = [result.get("outcome") for result in evidence.payloads("TOOL_RESULT")]
        self.record.disturbed = {
            "Runs resumed after their worker stopped": self.installation.times_logged(
                "Taking over Run"
            ),
            "Writes with an unknown outcome": outcomes.count("unknown"),
            "Runs that timed out on the model": sum(r["status"] == "failed" for r in evidence.runs),
            "API writes that were sent again": self.api.writes_repeated,
            "Gateway requests that were sent again": sum(
                each.requests_repeated for each in self.outsiders
            ),
            "Cards that said that a call may have run": sum(
                MAY_HAVE_RUN in card["reasons"] for card in evidence.cards
            ),
            "Viewers' reconnections": sum(each.connections - 1 for each in viewers),
        }
        return evidence

    def _await(self, what: str, has_happened: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not has_happened():
            for process in self.installation.processes:
                process.require_alive()
            if time.monotonic() > deadline:
                raise Failed(f"{what} did not come within {PATIENCE_SECONDS} s.")
            time.sleep(0.2)

    def _sign_in(self) -> str:
        path = urlsplit(self.installation.output_of("login")).path
        answer = httpx2.get(self.api.any_url() + path, trust_env=False, timeout=PATIENCE_SECONDS)
        return "; ".join(f"{name}={value}" for name, value in answer.cookies.items())
