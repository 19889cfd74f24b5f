"""The tools that the console gives every agent. Their wording is paid for on every request."""

import re
from collections.abc import Callable
from typing import Any

from agents_app.oversight.alerts import raise_alert
from agents_app.tools.tool import Invocation, Outcome, Tool
from sessions_app.access.event_types import is_private
from sessions_app.actions.state import update_state
from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.log.files import blobs
from sessions_app.log.read import get_event
from sessions_app.messages import ToolSpec
from sessions_app.search.history import search_history, snippet

PAGE_CHARS = 4_000
SEARCH_HITS = 8

Function = Callable[[Invocation], Outcome]
BUILTIN_TOOLS: dict[str, Tool] = {}


def builtin(
    name: str, description: str, required: list[str], transactional: bool, **properties: Any
) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        schema = {"type": "object", "properties": properties, "required": required}
        spec = ToolSpec(name=name, description=description, parameters=schema)
        # None of them touches the world outside the console.
        BUILTIN_TOOLS[name] = Tool(spec, "read", function, transactional=transactional)
        return function

    return add


@builtin(
    "read_event",
    "Read a cut or earlier event in full, a page at a time. `find` jumps to some text in it.",
    required=["seq"],
    transactional=False,
    seq={"type": "integer"},
    offset={"type": "integer", "minimum": 0},
    find={"type": "string"},
)
def _read_event(invocation: Invocation) -> Outcome:
    arguments = invocation.arguments
    event = blobs.whole(get_event(invocation.session, int(arguments["seq"])))
    if is_private(event.event_type):
        return Outcome(f"Event {event.seq} is for your operators only.", is_error=True)
    text = event.body.content() if event.body else event.stored
    start = int(arguments.get("offset", 0))
    if wanted := arguments.get("find"):
        found = re.compile(re.escape(wanted), re.IGNORECASE).search(text, start)
        if found is None:
            return Outcome(f"Event {event.seq} does not hold that text.", is_error=True)
        start = max(start, found.start() - 200)
    if text and start >= len(text):
        return Outcome(f"Event {event.seq} has only {len(text)} characters.", is_error=True)

    end = min(start + _page_chars(invocation), len(text))
    more = f"; go on with offset={end}" if end < len(text) else ""
    heading = f"[Event {event.seq}, characters {start} to {end} of {len(text)}{more}]"
    return Outcome(f"{heading}\n{text[start:end]}", paged=True)


@builtin(
    "search_history",
    "Search everything that has happened in this session, summarised parts included.",
    required=["query"],
    transactional=False,
    query={"type": "string"},
)
def _search_history(invocation: Invocation) -> Outcome:
    query = invocation.arguments["query"]
    chars = max(60, _page_chars(invocation) // SEARCH_HITS - 60)
    hits = [
        f"[seq {event.seq}, {event.event_type}, {event.time:%Y-%m-%d %H:%M} UTC] "
        + snippet(event, query, chars)
        for event in search_history(invocation.session, query, SEARCH_HITS)
    ]
    return Outcome("\n".join(hits) or "Nothing was found.", paged=True)


@builtin(
    "update_state",
    "Set keys in your working state, a scratchpad that outlives summaries. null removes a key.",
    required=["changes"],
    transactional=True,
    changes={"type": "object"},
)
def _update_state(invocation: Invocation) -> Outcome:
    changes = invocation.arguments["changes"]
    update_state(invocation.session, changes, actor=invocation.agent.actor, cause=invocation.call)
    return Outcome("Saved.")


@builtin(
    "raise_alert",
    "Tell your operator about something that needs a person. Repeats of a `key` are only counted.",
    required=["text"],
    transactional=True,
    text={"type": "string", "minLength": 1},
    severity={"type": "string", "enum": ["info", "warning", "critical"]},
    key={"type": "string"},
)
def _raise_alert(invocation: Invocation) -> Outcome:
    arguments = invocation.arguments
    alert = raise_alert(
        invocation.agent,
        invocation.session,
        arguments["text"],
        key=f"agent:{arguments.get('key') or arguments['text']}",
        severity=arguments.get("severity", "warning"),
        cause=invocation.call,
        actor=invocation.agent.actor,
    )
    if alert.count == 1:
        return Outcome("The alert was raised.")
    return Outcome(f"That alert is already open, raised {alert.count} times. Do not repeat it.")


@builtin(
    "verdict",
    "End every run with this: hold (you changed nothing), act (you changed something) or "
    "escalate (a person is needed), with your reason and the facts that it rests on.",
    required=["verdict", "reason"],
    transactional=True,
    verdict={"type": "string", "enum": ["hold", "act", "escalate"]},
    reason={"type": "string", "minLength": 1, "maxLength": 2000},
    evidence={"type": "array", "items": {"type": "string", "maxLength": 2000}, "maxItems": 20},
)
def _verdict(invocation: Invocation) -> Outcome:
    """Only acknowledge the verdict. The run's ending reads it back from the logged call."""
    return Outcome("Recorded.")


def _page_chars(invocation: Invocation) -> int:
    """Return a page size that is never clipped again, even at a token for each character."""
    limits = instructions_in(now_in_force(invocation.session)).limits
    return min(max(PAGE_CHARS, limits.tool_result_chars), limits.message_tokens * 3 // 4)
