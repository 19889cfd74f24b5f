"""Puts each event in a row with what answers it: a call with its result, say. Pure."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from sessions_app.log.event import Event
from sessions_app.log.forwarded import GATEWAY_REPLY, GATEWAY_REQUEST
from sessions_app.log.payloads import AssistantMsg, Feedback, ModelCall, ToolCall, ToolResult
from sessions_app.log.withheld import Withheld
from sessions_app.pages.headings import is_drawn_in_heading

_ABOUT_A_CALL = ("TOOL_STARTED", ToolResult.event_type)


@dataclass
class ThreadRow:
    event: Event
    version: int
    started: Event | None = None
    answer: Event | None = None
    """A call's result, a person's answer, or the model call that read feedback or a request."""
    out_of_reach: bool = False
    aside: str = ""
    """What its run is, unless that is on the main line."""

    @property
    def seq(self) -> int:
        return self.event.seq

    @property
    def is_accepted_verdict(self) -> bool:
        """The run's ending spells a verdict out, so the call that gave it needs only a line."""
        call, result = self.event.body, self.answer.body if self.answer else None
        is_verdict = isinstance(call, ToolCall) and call.name == "verdict" and not self.started
        is_ours = self.answer is not None and self.answer.actor.startswith("agent:")
        return is_verdict and is_ours and isinstance(result, ToolResult) and not result.is_error

    @property
    def holds(self) -> list[int]:
        """The events that are drawn here, and nowhere else."""
        parts = [self.started, self.answer] if isinstance(self.event.body, ToolCall) else []
        if self.answer and _is_drawn_on_its_request(self.answer):
            parts = [self.answer]
        return [event.seq for event in (self.event, *parts) if event]


def paired(
    events: Sequence[Event], head: int, reach: int, asides: Container[str | None] = ()
) -> list[ThreadRow]:
    """The rows of consecutive events. None looks for its answer more than `reach` events ahead.

    `asides` are the runs off the main line, which are not sent feedback.
    """
    rows = _with_results(events, reach)
    main_line = [event for event in events if event.run_id not in asides]
    _mark_delivery([row for row in rows if isinstance(row.event.body, Feedback)], main_line, reach)
    _mark_answering_models(rows, reach)
    for row in rows:
        waits = isinstance(row.event.body, ToolCall | Feedback) and row.answer is None
        if waits and head >= row.seq + reach:
            row.out_of_reach, row.version = True, row.seq + reach
    return rows


def leading_up_to(events: Sequence[Event], earlier: Iterable[Event]) -> list[Event]:
    """Return the earlier events that decide these events' rows: back to each call they answer.

    `earlier` comes newest first, and is read only as far as need be.
    """
    called: set[str] = set()
    missing: set[str] = set()
    for event in events:
        if isinstance(event.body, ToolCall):
            called.add(event.body.call_id)
        elif event.event_type in _ABOUT_A_CALL and _call_id(event) not in called:
            missing.add(_call_id(event))

    needed = []
    for event in earlier:
        # A batch of calls is taken whole, since it may use an id twice.
        if isinstance(event.body, ToolCall):
            missing.discard(event.body.call_id)
        elif not missing:
            break
        needed.append(event)
    return needed[::-1]


def _call_id(event: Event) -> str:
    return str(event.payload.get("call_id"))


def _with_results(events: Sequence[Event], reach: int) -> list[ThreadRow]:
    """A row for each event that is drawn by itself. A call's row takes its start and its result."""
    rows: list[ThreadRow] = []
    awaited: dict[str, list[ThreadRow]] = {}
    batch_start = 0

    def call_for(event: Event) -> ThreadRow | None:
        calls = awaited.get(_call_id(event), [])
        return next((call for call in calls if event.seq - call.seq <= reach), None)

    for event in events:
        body, row = event.body, ThreadRow(event, version=event.seq)
        if isinstance(body, ToolCall):
            # Ids are reused in the wild. A result answers the latest batch that used its id.
            twins = [call for call in awaited.get(body.call_id, []) if call.seq > batch_start]
            awaited[body.call_id] = [*twins, row]
        else:
            batch_start = event.seq

        if _is_a_result(event) and (call := call_for(event)):
            awaited[event.payload["call_id"]].remove(call)
            call.answer, call.version = event, event.seq
        elif event.event_type == "TOOL_STARTED" and (call := call_for(event)) and not call.started:
            call.started, call.version = event, event.seq
        elif not (is_drawn_in_heading(event) or _is_drawn_on_its_request(event) or _is_mute(event)):
            rows.append(row)
    return rows


def _mark_delivery(feedback: list[ThreadRow], events: Sequence[Event], reach: int) -> None:
    """Answer each piece of feedback with the first step whose request held it."""
    for event in events:
        if isinstance(step := event.body, ModelCall) and step.is_answered_step:
            for row in feedback:
                if event.seq - reach <= row.seq <= step.built_at:
                    row.answer, row.version = event, event.seq
            feedback = [row for row in feedback if row.seq > step.built_at]


def _mark_answering_models(rows: list[ThreadRow], reach: int) -> None:
    """Answer each request that named one model with the call that another one took."""
    requests = {row.event.event_id: row for row in rows if row.event.event_type == GATEWAY_REQUEST}
    for call in (row.event for row in rows if isinstance(row.event.body, ModelCall)):
        if (row := requests.pop(str(call.caused_by), None)) and call.seq - row.seq <= reach:
            row.answer, row.version = call, call.seq


def _is_mute(event: Event) -> bool:
    """Whether the event is only the bookkeeping of a request or of a reply's blocks."""
    if isinstance(body := event.body, AssistantMsg):
        has_words = body.text or any(piece.text for piece in body.thinking)
        return bool(body.layout or body.thinking) and not (has_words or body.providers_blocks)
    is_bookkeeping = event.event_type in (GATEWAY_REQUEST, GATEWAY_REPLY)
    return is_bookkeeping and not event.payload.get("asked_for")


def _is_a_result(event: Event) -> bool:
    """Whether the event answers a tool call, which even its placeholder tells."""
    if isinstance(event, Withheld):
        return event.event_type == ToolResult.event_type
    return isinstance(event.body, ToolResult)


def _is_drawn_on_its_request(event: Event) -> bool:
    """Whether this is a decision within a run. One that settles an old call gets its own row."""
    return event.event_type == "APPROVAL_DECIDED" and bool(event.run_id and event.caused_by)
