"""The inspector: what a model was sent for a call, or would have been sent at any event."""

from typing import Any

import orjson
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from sessions_app.access.contexts import rebuilt_for, require_context
from sessions_app.context.compaction import dropped_identifiers
from sessions_app.context.window import covered_by, latest_checkpoint
from sessions_app.errors import Forbidden, NotFound
from sessions_app.log.event import Event
from sessions_app.log.payloads import Feedback, ModelCall, Summary
from sessions_app.log.read import read_backwards, read_events
from sessions_app.pages.events import readable_event, visible_event
from sessions_app.pages.forms import InspectorForm, cleaned
from sessions_app.pages.overview import measure
from sessions_app.pages.responses import attachment
from sessions_app.pages.rows import REACH, Thread
from sessions_app.pages.thread import open_thread

CALL_REACH = 5_000
"""How far to look for the neighbouring model calls, since many sessions have none."""


@require_safe
def inspect(request: HttpRequest, name: str, seq: int) -> HttpResponse:
    thread = open_thread(request, name)
    event = visible_event(thread, seq)
    page: dict[str, Any] = {
        "session": thread.session,
        "principal": thread.principal,
        "event": event,
        "neighbours": _neighbours(thread, seq),
    }
    try:
        page |= _sent(thread, event)
    except Forbidden as refusal:
        page["withheld"] = str(refusal)
    if isinstance(event.body, ModelCall):
        page |= _exchange(thread, event, cleaned(InspectorForm(request.GET))["seen"])
    if isinstance(event.body, Summary):
        page["summary"] = _summary(thread, event)
    return render(request, "inspector/page.html", page)


@require_safe
def download_request(request: HttpRequest, name: str, seq: int) -> HttpResponse:
    thread = open_thread(request, name)
    call, body = readable_event(thread, seq).body, None
    if isinstance(call, ModelCall):
        body = rebuilt_for(thread.principal, thread.session, call).body
    if body is None:
        raise NotFound(f"Event {seq} has no request that can be rebuilt.")
    content = orjson.dumps(body, option=orjson.OPT_INDENT_2)
    return attachment(content, "application/json", f"{name}-{seq}-request.json")


def _sent(thread: Thread, event: Event) -> dict[str, Any]:
    if not isinstance(call := event.body, ModelCall):
        return _context(thread, event.seq)
    page = {"call": call, "rebuilt": rebuilt_for(thread.principal, thread.session, call)}
    # A request that something else built is not this session's context.
    if call.purpose == "step" and "rebuilder" not in call.inputs:
        page |= _context(thread, call.built_at) | {"too_late": event.seq - 1 - call.built_at}
    return page


def _exchange(thread: Thread, call: Event, seen: int | None) -> dict[str, Any]:
    """The model's reply, and the feedback at event `seen` if it came before the request."""
    later = read_events(thread.session, call.seq, call.seq + REACH, caused_by=call.event_id)
    reply = [event for event in later if event.event_type in ("ASSISTANT_MSG", "TOOL_CALL")]
    was_sent = seen and seen <= call.as_a(ModelCall).built_at
    feedback = visible_event(thread, seen) if seen and was_sent else None
    return {
        "reply": thread.principal.visible(thread.session, reply),
        "seen": feedback if feedback and isinstance(feedback.body, Feedback) else None,
    }


def _context(thread: Thread, at: int) -> dict[str, Any]:
    page = measure(thread, at)
    if gauge := page.get("gauge"):
        require_context(thread.principal, gauge.context)
        entries = gauge.context.entries
        clipped: dict[str, list[int]] = {}
        for entry in entries:
            if entry.clipped:
                clipped.setdefault(entry.clipped, []).append(entry.seq)
        covered = covered_by(gauge.context.checkpoint)
        page |= {"entries": entries, "clipped": clipped, "covered": covered}
    return page


def _summary(thread: Thread, event: Event) -> dict[str, Any]:
    latest = latest_checkpoint(thread.session, thread.head)
    return {
        "through": covered_by(event),
        "dropped": dropped_identifiers(thread.session, event),
        "replaced_by": latest.seq if latest and latest.seq != event.seq else None,
    }


def _neighbours(thread: Thread, seq: int) -> dict[str, int | None]:
    session, calls = thread.session, {"event_type": "MODEL_CALL"}
    earlier = read_backwards(session, seq - 1, seq - CALL_REACH, page_size=1, **calls)
    later = read_events(session, seq, seq + CALL_REACH, **calls)
    return {
        "earlier_call": next((event.seq for event in earlier), None),
        "later_call": next((event.seq for event in later), None),
        "earlier_event": seq - 1,
        "later_event": seq + 1 if seq < thread.head else None,
    }
