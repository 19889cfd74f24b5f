"""Finds a past step in a log, with its reply and the results that its run went on to get."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise, takewhile, zip_longest

from agents_app.events import ApprovalDecided, ApprovalRequested
from agents_app.gateway.request_log import REBUILDER
from agents_app.models import Agent
from sessions_app.errors import Invalid
from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.payloads import AssistantMsg, ModelCall, ToolCall, ToolResult, UserMsg
from sessions_app.log.read import events_at, get_event, read_backwards, read_events
from sessions_app.models import Session
from sessions_app.models.log import NEWEST_FIRST

REACH = 300
"""How many events after a step are looked through for the rest of its run."""
STEP_TYPES = ("MODEL_CALL", "ASSISTANT_MSG", "TOOL_CALL")


@dataclass(frozen=True)
class RecordedCall:
    call: ToolCall
    result: Event


@dataclass(frozen=True)
class Step:
    session: Session
    event: Event
    """Its MODEL_CALL or, where no request was recorded, the first event of its reply."""
    through: int | None = None
    """Later events are ignored, so that a run which goes on changes nothing."""

    @property
    def seq(self) -> int:
        return self.event.seq

    @property
    def call(self) -> ModelCall | None:
        return self.event.body if isinstance(self.event.body, ModelCall) else None

    @property
    def request_seq(self) -> int | None:
        """The GATEWAY_REQUEST, if the step passed the gateway."""
        inputs = self.call.inputs if self.call else {}
        return inputs.get("request") if inputs.get("rebuilder") == REBUILDER else None

    @cached_property
    def run(self) -> list[Event]:
        """The step and the rest of its run. A transcript is all one run, so a user ends it too."""
        end = min(self.seq + REACH, self.through or self.seq + REACH)
        later = read_events(self.session, self.seq, end)
        own = (event for event in later if event.run_id == self.event.run_id)
        return [self.event, *takewhile(lambda event: not isinstance(event.body, UserMsg), own)]

    @property
    def last(self) -> int:
        return self.run[-1].seq

    @cached_property
    def reply(self) -> list[Event]:
        rest = takewhile(lambda pair: _continues(*pair), pairwise(self.run))
        events = (self.event, *(event for _, event in rest))
        return [blobs.whole(event) for event in events if event.event_type != "MODEL_CALL"]

    @property
    def text(self) -> str:
        return "".join(e.body.text for e in self.reply if isinstance(e.body, AssistantMsg))

    @property
    def calls(self) -> list[ToolCall]:
        return [event.body for event in self.reply if isinstance(event.body, ToolCall)]

    @cached_property
    def recorded(self) -> list[RecordedCall]:
        """The run's calls that ran as the model wrote them, and whose results it then read."""
        read: list[RecordedCall] = []
        unread: list[RecordedCall] = []
        waiting: dict[str, Event] = {}
        for event in self.run:
            if is_of_a_step(event):
                read, unread = read + unread, []
            match event.body:
                case ToolCall(call_id=call_id):
                    waiting[call_id] = event
                case ApprovalDecided(call_id=call_id, edited=True):
                    waiting.pop(call_id, None)
                case ToolResult(call_id=call_id, outcome=None) if call_id in waiting:
                    call = blobs.whole(waiting.pop(call_id)).as_a(ToolCall)
                    unread.append(RecordedCall(call, event))
        return read

    @property
    def length(self) -> int:
        """How many steps the run took from here on."""
        return 1 + sum(is_of_a_step(b) and not _continues(a, b) for a, b in pairwise(self.run))


def is_of_a_step(event: Event) -> bool:
    if isinstance(event.body, ModelCall):
        return event.body.purpose == "step"
    return isinstance(event.body, AssistantMsg | ToolCall)


def _continues(earlier: Event, event: Event) -> bool:
    """Tell whether two neighbours are of one step, which is a request, text, and then calls."""
    if not (is_of_a_step(earlier) and event.seq == earlier.seq + 1):
        return False
    is_first_text = isinstance(event.body, AssistantMsg) and isinstance(earlier.body, ModelCall)
    return is_first_text or isinstance(event.body, ToolCall)


def find_step(session: Session, seq: int, through: int | None = None) -> Step:
    """Return the step that an event is part of. An approval belongs to that of its call."""
    event = get_event(session, seq)
    if isinstance(approval := event.body, ApprovalRequested | ApprovalDecided):
        calls = islice(read_backwards(session, seq, page_size=16, event_type="TOOL_CALL"), REACH)
        event = next((e for e in calls if e.payload.get("call_id") == approval.call_id), event)
    if not is_of_a_step(event):
        raise Invalid(
            f"Event {seq} is not part of a step. Name a model call, or a reply or tool call.",
            code="not_a_step",
        )
    for earlier in read_backwards(session, event.seq - 1, page_size=8):
        if not _continues(earlier, event):
            break
        event = earlier
    if event.redacted:
        raise Invalid(f"The step at event {event.seq} has been redacted.", code="step_redacted")
    return Step(session, event, through)


def last_answer_of(session: Session, run_id: str | None) -> Step | None:
    """Return the step with which a run began to answer its last input."""
    first = None
    types = (*STEP_TYPES, "USER_MSG")
    events = read_backwards(session, session.last_seq, run_id=run_id, event_type__in=types)
    for event in islice(events, REACH):
        if first and isinstance(event.body, UserMsg):
            break
        first = event if is_of_a_step(event) and not event.redacted else first
    return find_step(session, first.seq) if first else None


def first_step_about(session: Session, cited: Sequence[int]) -> Step | None:
    """Return the first step among these events or, if none is one, the step that followed them."""
    later = islice(read_events(session, max(cited), event_type__in=STEP_TYPES), REACH)
    steps = filter(is_of_a_step, chain(events_at(session, cited), later))
    return next((find_step(session, event.seq) for event in steps), None)


def recent_steps(agent: Agent, count: int) -> list[Step]:
    """Return the newest answered steps, taken in turn from the latest sessions."""
    sessions = Session.objects.filter(agent=agent.name, forked_from=None, rehearsal=None)
    latest = sessions.order_by(*NEWEST_FIRST)[: count + 1]  # The main one may have no steps.
    in_turn = chain.from_iterable(zip_longest(*map(_steps_backwards, latest)))
    return list(islice(filter(None, in_turn), count))


def _steps_backwards(session: Session) -> Iterator[Step]:
    head, before = session.last_seq, session.last_seq + 1
    where = {"event_type__in": STEP_TYPES, "archived": False}
    for event in read_backwards(session, head, head - 10 * REACH, page_size=32, **where):
        if event.seq < before and is_of_a_step(event) and not event.redacted:
            try:
                step = find_step(session, event.seq)
            except Invalid:
                continue
            before = step.seq
            request = get_event(session, step.request_seq).payload if step.request_seq else {}
            if step.reply and not request.get("aside") and not (step.call and step.call.error):
                yield step
