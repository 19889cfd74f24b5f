"""The points at which this app calls the apps above it, which it cannot import.

An app connects its functions in its `apps.py`. They run in that order, inside the caller's
transaction, so one that raises a `Refusal` undoes the action.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

from django.core.exceptions import ImproperlyConfigured

if TYPE_CHECKING:
    from sessions_app.access.policy import Principal
    from sessions_app.log.event import Event
    from sessions_app.models import Job, Session

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class Hook(Generic[Arguments, Answer]):
    """Decorates a signature. Calling it calls each connected function, and lists their answers."""

    def __init__(self, signature: Callable[Arguments, Answer]) -> None:
        self.name = signature.__name__
        self.functions: list[Callable[Arguments, Answer]] = []

    def connect(self, function: Callable[Arguments, Answer]) -> None:
        if function in self.functions:
            raise ImproperlyConfigured(f"{function} is connected to {self.name} twice.")
        self.functions.append(function)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> list[Answer]:
        return [function(*args, **kwargs) for function in self.functions]


@Hook
def check_user(*, principal: "Principal", agent: str, user: str) -> None:
    """Refuse if the principal may not open a session with this agent for this user."""


@Hook
def check_history(*, agent: str) -> None:
    """Refuse if imported sessions cannot be filed under this agent."""


@Hook
def session_opened(*, session: "Session") -> None:
    """Set up a new session or fork. Refuse if, say, it names an unknown agent."""


@Hook
def session_resumed(*, session: "Session") -> None:
    """Restart the work that the pause stopped."""


@Hook
def resume_fork(*, session: "Session") -> bool | None:
    """Let a fork run although its agent is paused. Return whether that pause had stopped it."""


@Hook
def wake_agent(*, session: "Session", event: "Event", trigger: str) -> None:
    """Have the session's agent answer this event."""


@Hook
def summary_requested(*, session: "Session") -> None:
    """Queue the summary. Refuse if nothing would write it."""


@Hook
def input_awaited_after(*, session: "Session") -> int | None:
    """Return the `seq` after which a run has yet to read the session's input, if one has."""


@Hook
def is_in_use(*, session: "Session") -> bool | None:
    """Tell whether something is open in the session, however long ago its last event was."""


@Hook
def request_lacked(*, session: "Session", call: "Event", seq: int) -> bool | None:
    """Return True if a model call's request did not hold this event, though its context would."""


@Hook
def warning_raised(*, session: "Session", event: "Event") -> None:
    """Act on a warning that has just been logged."""


@Hook
def signals_raised(*, signals: list[tuple[str, str, int]]) -> None:
    """Count new signals, each given as its agent, its name and its time in nanoseconds."""


@Hook
def job_set_aside(*, job: "Job") -> None:
    """Tell someone that a job keeps taking the process down. It runs in no transaction."""


@Hook
def command_starting(*, command: type) -> None:
    """Refuse if the `harness` command must not run. The database is ready, in no transaction."""
