"""One worker's hold on a run, from claiming it to letting it go."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property

from django.utils import timezone

from agents_app.definition.agent import AgentDefinition
from agents_app.models import Agent, Run
from agents_app.runs.progress import log_in_run
from agents_app.tools.mcp.offer import server_tools
from agents_app.tools.tool import Tool
from agents_app.tools.toolbox import declared_tools
from sessions_app.context.derive import derive_context
from sessions_app.context.projection import Context
from sessions_app.db.prepared import current
from sessions_app.log.append import locked
from sessions_app.log.event import Draft, Event
from sessions_app.log.registry import Payload
from sessions_app.models import Session
from sessions_app.work.leases import Lease


class RunFailed(Exception):
    """The run cannot go on. The message is a sentence for the operator."""


class RunReleased(Exception):
    """The worker has released the run, finished or not, and has nothing more to do."""


class ClaimedRun:
    def __init__(self, lease: Lease[Run]) -> None:
        self.lease = lease
        self.run = _as_it_is_now(lease.row)
        self.session = self.run.session
        self.has_opened = False
        self.has_observed = False
        self.is_briefed = False
        """True from an opening that waited for nothing until the step that follows it."""
        self._is_writing = False

    @property
    def agent(self) -> Agent:
        return self.run.agent

    @property
    def definition(self) -> AgentDefinition:
        return self.agent.definition

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """The first use asks the agent's MCP servers, so it must come outside a transaction."""
        declared = declared_tools(self.definition)
        return declared | server_tools(self.run, declared)

    def context(self) -> Context:
        return derive_context(self.session)

    def catch_up(self) -> None:
        """Learn of feedback, a pause, a cancellation or new settings since the last look."""
        before = self.agent.stored_definition
        self.run = _as_it_is_now(self.run)
        self.session = self.run.session
        if self.agent.stored_definition != before:
            self.forget_tools()

    def forget_tools(self) -> None:
        """Have the next step list the tools afresh, as other settings or another model require."""
        self.__dict__.pop("tools", None)
        self.is_briefed = False

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that holds the session, and that commits only if the run is still ours."""
        if self._is_writing:
            yield
            return
        with locked(self.session):
            self.lease.check()
            self._is_writing = True
            try:
                yield
            finally:
                self._is_writing = False

    def log(self, *items: Payload | Draft, cause: Event | None = None) -> list[Event]:
        if self._is_writing:
            return log_in_run(self.run, *items, cause=cause)
        return log_in_run(self.run, *items, cause=cause, check=self.lease.check)

    def requeue(self, seconds: float = 0) -> RunReleased:
        due_at = timezone.now() + timedelta(seconds=seconds)
        self.lease.release(status=Run.Status.QUEUED, due_at=due_at)
        return RunReleased()


def _as_it_is_now(run: Run) -> Run:
    now = current(Run, run.pk)
    now.agent, now.session = current(Agent, run.agent_id), current(Session, run.session_id)
    return now
