"""The request that a past step made, or would have made if the log has only its conversation."""

from dataclasses import dataclass, replace

from agents_app.gateway.request_log import LoggedRequest, forwarded_request, request_at
from agents_app.rehearsal.hosted_tools import without_hosted_tools
from agents_app.rehearsal.steps import Step
from sessions_app.context.derive import derive_context, instructions_in, request_for
from sessions_app.context.entries import entry_for
from sessions_app.context.projection import Context, project
from sessions_app.context.window import Window, covered_by, in_force, load_window
from sessions_app.llm.protocols.chat_completions.parse import tools_of
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.log.append import CONSOLE
from sessions_app.log.event import Draft, Event
from sessions_app.log.files import blobs
from sessions_app.log.packing import pack
from sessions_app.log.payloads import Instructions
from sessions_app.log.payloads.limits import Limits
from sessions_app.log.read import get_event
from sessions_app.messages import Message, Request
from sessions_app.values import JsonObject, dumps

UNCUT = Limits(max_tokens=2_000_000, tool_result_chars=1_000_000)
"""An agent that ran elsewhere read its messages whole."""
_LOST_BINARY = "characters of inline data]"


@dataclass(frozen=True)
class Forwarded:
    """A client's own request, which a model of the same family can be sent as it stands."""

    protocol: Protocol
    body: JsonObject


@dataclass(frozen=True)
class Original:
    """A request in the form that belongs to no protocol."""

    request: Request
    limits: Limits

    def result_from(self, event: Event) -> Message:
        """Return a tool's result as the model read it."""
        entry = entry_for(blobs.whole(event) if self.limits == UNCUT else event, self.limits)
        assert entry is not None
        return entry.message


def forwarded_of(step: Step) -> Forwarded | None:
    """Return None also if the body lacks a part: a picture, or history that the provider keeps."""
    layout = _layout_of(step)
    if layout is None or layout.protocol.history.continues(layout.parameters):
        return None
    body = forwarded_request(step.session, layout.event.seq)
    return None if _LOST_BINARY in dumps(body) else Forwarded(layout.protocol, body)


def original_of(step: Step) -> Original:
    context = _own_context(step) or _conversation(step)
    return Original(request_for(context), context.limits)


def prompt_of(step: Step) -> str:
    """Return the system prompt that a variant's would replace: of a client's several, the first."""
    if forwarded := forwarded_of(step):
        (first, *_), _ = forwarded.protocol.history.split(forwarded.body)
        said = forwarded.protocol.history.payloads_of(first)[0]
        return said.text if isinstance(said, Instructions) else ""
    return original_of(step).request.system


def events_behind(step: Step) -> tuple[int, list[int]]:
    """Return the `seq` at which the request's history starts, and the earlier ones it needs."""
    if step.request_seq:
        return 1, []  # Each request is written as changes to an earlier one.
    window = load_window(step.session, _built_at(step))
    first = covered_by(window.checkpoint) + 1
    return first, [event.seq for event in (*window.slotted, *window.unseen) if event.seq < first]


def _built_at(step: Step) -> int:
    is_recorded = step.call and 0 < step.call.built_at < step.seq
    return step.call.built_at if step.call and is_recorded else step.seq - 1


def _layout_of(step: Step) -> LoggedRequest | None:
    return request_at(step.session, step.request_seq) if step.request_seq else None


def _own_context(step: Step) -> Context | None:
    """Return the context, if it was the console that built the request."""
    if step.call is None or step.call.inputs:
        return None
    at = _built_at(step)
    is_own = instructions_in(in_force(load_window(step.session, at).slotted)).model
    return derive_context(step.session, at) if is_own else None


def _conversation(step: Step) -> Context:
    window = load_window(step.session, _built_at(step))
    logged = instructions_in(in_force(window.slotted))
    frame = Instructions(text=logged.text, tools=logged.tools, limits=UNCUT)
    if layout := _layout_of(step):
        window, frame = _of_its_line(step, layout, window, frame)
    setup = pack(Draft(frame), CONSOLE)
    setup.seq = window.at + 1
    recent = map(blobs.whole, window.recent)
    return project(replace(window, slotted=[*window.slotted, setup], recent=recent))


def _of_its_line(
    step: Step, layout: LoggedRequest, window: Window, frame: Instructions
) -> tuple[Window, Instructions]:
    """Leave out what the client did not send, such as the turns of its sub-agents."""
    history = layout.protocol.history
    body = without_hosted_tools(forwarded_request(step.session, layout.event.seq))
    messages, parameters = history.split(body)
    opening = get_event(step.session, layout.messages[0].first).body
    frame = Instructions(
        text=opening.text if isinstance(opening, Instructions) else "",
        tools=tools_of({"tools": history.tools_in(messages, parameters)}),
        limits=frame.limits,
    )
    if history.continues(layout.parameters):
        return window, frame
    sent = {seq for message in layout.messages for seq in message.seqs}
    return replace(window, recent=(event for event in window.recent if event.seq in sent)), frame
