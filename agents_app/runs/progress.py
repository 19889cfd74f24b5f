"""How far a run has come, read from its events alone. This is what lets any worker resume it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from agents_app.events import ApprovalDecided, ApprovalRequested, ToolStarted
from agents_app.models import Run
from sessions_app.log.append import append
from sessions_app.log.event import Draft, Event
from sessions_app.log.files import blobs
from sessions_app.log.payloads import (
    AssistantMsg,
    ModelCall,
    Notice,
    Observation,
    SummaryRequested,
    ToolCall,
    ToolResult,
)
from sessions_app.log.read import read_events
from sessions_app.log.registry import Payload
from sessions_app.values import JsonObject


@dataclass
class CallState:
    event: Event
    starts: list[ToolStarted] = field(default_factory=list)
    requests: list[ApprovalRequested] = field(default_factory=list)
    decision: ApprovalDecided | None = None
    """The answer to the latest request."""
    decided_at: int = 0
    result: ToolResult | None = None
    unmasked: JsonObject | None = None
    """The arguments as the model wrote them, where those are at hand."""

    @property
    def call(self) -> ToolCall:
        """The call, with its arguments whole, however large."""
        return blobs.whole(self.event).as_a(ToolCall)

    @property
    def call_id(self) -> str:
        return self.event.as_a(ToolCall).call_id

    @property
    def name(self) -> str:
        return self.event.as_a(ToolCall).name

    @property
    def arguments(self) -> JsonObject:
        """Those with which it would run. An approver may have changed them."""
        if self.decision and self.is_edited:
            return self.decision.arguments
        return self.call.arguments if self.unmasked is None else self.unmasked

    @property
    def is_edited(self) -> bool:
        return self.decision is not None and self.decision.arguments != self.call.arguments

    @property
    def denial(self) -> str:
        """What to tell the model, if a person or the clock has turned the call down."""
        if self.decision is None or self.decision.decision == "approved":
            return ""
        return " ".join((self.decision.note() or "The request was withdrawn.").splitlines())

    @property
    def awaits_a_person(self) -> bool:
        return bool(self.requests) and self.decision is None

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not self.result.is_error

    @property
    def may_have_acted(self) -> bool:
        return any(start.effect != "read" for start in self.starts)


@dataclass
class Step:
    built_at: int
    said: Event | None = None
    calls: list[CallState] = field(default_factory=list)


@dataclass
class Progress:
    steps: list[Step] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """Their kinds."""
    opened: bool = False
    observation_failed: bool = False
    prompted_at: int = 0
    """The last result, notice or observation: what the model is owed a look at."""
    attempted_at: int = 0
    """Where the last request was built, whether or not it was answered."""
    overflows: int = 0
    """Since the last answered step."""
    last_seq: int = 0

    @property
    def seen(self) -> int:
        return self.steps[-1].built_at if self.steps else 0

    @property
    def calls(self) -> list[CallState]:
        return [call for step in self.steps for call in step.calls]

    @property
    def open_calls(self) -> list[CallState]:
        return [call for call in self.calls if call.result is None]


def read_progress(run: Run) -> Progress:
    # Clients may post events under any run id; only the console's own say what the run did.
    events = read_events(run.session, run_id=run.id, origin="live")
    return progress_of(
        event
        for event in events
        if event.actor == run.agent.actor or isinstance(event.body, ApprovalDecided)
    )


def progress_of(events: Iterable[Event]) -> Progress:
    progress = Progress()
    calls: dict[str, CallState] = {}
    for event in events:
        progress.last_seq = event.seq
        match body := event.body:
            case Observation():
                progress.opened, progress.prompted_at = True, event.seq
                progress.observation_failed = body.is_error
            case Notice():
                progress.opened, progress.prompted_at = True, event.seq
                progress.notices.append(body.kind)
            case ModelCall(purpose="step"):
                progress.opened, progress.attempted_at = True, body.built_at
                if body.is_answered_step:
                    progress.steps.append(Step(body.built_at))
                    progress.overflows = 0
            case SummaryRequested():
                progress.overflows += 1
            case AssistantMsg():
                progress.steps[-1].said = event
            case ToolCall():
                calls[body.call_id] = CallState(event)
                progress.steps[-1].calls.append(calls[body.call_id])
            case ToolStarted():
                calls[body.call_id].starts.append(body)
            case ApprovalRequested(kind="permission"):
                calls[body.call_id].requests.append(body)
                calls[body.call_id].decision = None
            case ApprovalDecided():
                calls[body.call_id].decision = body
                calls[body.call_id].decided_at = event.seq
            case ToolResult():
                calls[body.call_id].result, progress.prompted_at = body, event.seq
    return progress


def log_in_run(
    run: Run,
    *items: Payload | Draft,
    cause: Event | None = None,
    check: Callable[[], None] | None = None,
) -> list[Event]:
    drafts = [item if isinstance(item, Draft) else Draft(item, cause=cause) for item in items]
    for draft in drafts:
        draft.run_id = run.id
        draft.correlation_id = draft.correlation_id or run.correlation_id
    return append(run.session, *drafts, actor=run.agent.actor, check=check)
