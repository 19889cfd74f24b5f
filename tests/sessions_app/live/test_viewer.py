"""However a log grows, the changes that a viewer is sent add up to a reload."""

import random

import pytest
from django.conf import settings
from django.template.loader import render_to_string

from agents_app.events import (
    AlertAcknowledged,
    AlertRaised,
    ApprovalDecided,
    ApprovalRequested,
    ToolStarted,
)
from sessions_app.live.viewer import Viewer
from sessions_app.log.append import append
from sessions_app.log.event import Draft
from sessions_app.log.payloads import Feedback, ModelCall, RunEnded, ToolCall, ToolResult, UserMsg
from sessions_app.pages import rows
from tests.support.pages import pieces, signed_in

APPROVAL = {"approval_id": "1", "call_id": "a", "tool": "stop"}


def any_event(choose, head):
    call_id = choose.choice("abc")
    built_at = max(head - choose.randrange(4), 0)
    step = {"purpose": "step", "model": "m", "projection": 1, "digest": "", "estimate": 9}
    body = choose.choice(
        [
            UserMsg(text="Hello"),
            Feedback(text="Slower"),
            ToolCall(call_id=call_id, name="look"),
            ToolStarted(call_id=call_id, tool="look", effect="read"),
            ToolResult(call_id=call_id, text=f"After {head}"),
            ModelCall(**step, built_at=built_at, step=head, error=choose.choice(["", "", "429"])),
            RunEnded(status="done"),
        ]
    )
    return Draft(body, run_id=choose.choice([None, f"run-{head // 25}", f"run-{head // 40}"]))


def ask_or_answer(choose, session, unanswered):
    """A person answers in any order, and may take any time over it."""
    if len(unanswered) < 4:
        request = ApprovalRequested(kind="permission", **APPROVAL)
        unanswered += append(session, choose.choice([request, AlertRaised(text="Disk full")]))
        return
    asked = unanswered.pop(choose.randrange(len(unanswered)))
    if asked.event_type == "ALERT":
        append(session, Draft(AlertAcknowledged(text="Disk full", count=1), cause=asked))
    else:
        decided = ApprovalDecided(decision="denied", **APPROVAL)
        append(session, Draft(decided, cause=asked, run_id=choose.choice([None, "run-0"])))


@pytest.mark.parametrize("seed", range(6))
def test_the_live_view_equals_a_reload(session, monkeypatch, seed):
    monkeypatch.setattr(rows, "REACH", 12)
    choose = random.Random(seed)
    cookie = signed_in("viewer").cookies[settings.SESSION_COOKIE_NAME].value
    viewer, live = Viewer(cookie, session.name, cursor=0), {}
    unanswered = []

    while session.last_seq < 150:
        burst = range(choose.choice([1, 1, 2, 5, 30]))
        append(session, *(any_event(choose, session.last_seq + offset) for offset in burst))
        ask_or_answer(choose, session, unanswered)
        live |= pieces(viewer.catch_up(thorough=False)["pieces"])

    thread = viewer.open_thread()
    page = {
        "session": session,
        "principal": thread.principal,
        "pieces": thread.between(0, thread.head),
    }
    reloaded = pieces(render_to_string("thread/pieces.html", page))
    assert list(live.items()) == list(reloaded.items())
