"""However a log grows, the changes that a viewer is sent add up to a reload."""

import random

import pytest
from django.conf import settings
from django.contrib.auth.models import Group
from django.contrib.sessions.models import Session as StoredSignIn
from django.template.loader import render_to_string
from django.test import Client
from django.utils import timezone

from agents_app.events import (
    AlertAcknowledged,
    AlertRaised,
    ApprovalDecided,
    ApprovalRequested,
    ToolStarted,
)
from sessions_app.access.groups import save_group
from sessions_app.access.users import add_user
from sessions_app.errors import Forbidden
from sessions_app.live import partial_replies
from sessions_app.live.viewer import Viewer, catch_up
from sessions_app.log.append import append
from sessions_app.log.event import Draft
from sessions_app.log.payloads import (
    AssistantMsg,
    Feedback,
    ModelCall,
    RunEnded,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.tail_cache import TailCache
from sessions_app.models import Role, User
from sessions_app.pages import rows
from tests.support.pages import next_message, pieces, signed_in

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
    viewer, live = Viewer.admit(cookie, session.name, cursor=0), {}
    unanswered, tail = [], TailCache()

    while session.last_seq < 150:
        burst = range(choose.choice([1, 1, 2, 5, 30]))
        append(session, *(any_event(choose, session.last_seq + offset) for offset in burst))
        ask_or_answer(choose, session, unanswered)
        live |= pieces(next_message(viewer, tail)["pieces"])

    thread = rows.Thread(viewer.sign_in.principal, session, session.last_seq)
    page = {
        "session": session,
        "principal": thread.principal,
        "pieces": thread.between(0, thread.head),
    }
    reloaded = pieces(render_to_string("thread/pieces.html", page))
    assert list(live.items()) == list(reloaded.items())
    in_pages = [p for after in range(0, thread.head, 7) for p in thread.between(after, after + 7)]
    assert in_pages == page["pieces"]


def admitted(name, role, groups=()):
    client = Client()
    client.force_login(add_user(name, Role(role), groups, actor="console"))
    return Viewer.admit(client.session.session_key, "notes", 0)


def test_viewers_share_a_drawing_only_with_those_who_have_the_same_rights(session):
    save_group("support", ["USER_MSG"], actor="console")
    viewers = [
        admitted("first", "operator"),
        admitted("second", "operator"),
        admitted("reader", "viewer"),
        admitted("limited", "operator", ["support"]),
    ]
    append(session, UserMsg(text="Hello"), AssistantMsg(text="Salary"))
    partial_replies.publish(session, "Salary is up")
    first, second, reader, limited = catch_up(viewers, TailCache(), regions=True).values()
    partial_replies.publish(session, "")

    assert first["pieces"] is second["pieces"]
    assert "Salary" in reader["pieces"] and "Salary" in reader["provisional"]
    assert reader["regions"] != first["regions"]
    assert "Hello" in limited["pieces"] and "Salary" not in str(limited)


@pytest.mark.parametrize(
    "change",
    [
        lambda: StoredSignIn.objects.update(expire_date=timezone.now()),
        lambda: User.objects.update(password="!another"),
        lambda: User.objects.update(role="viewer"),
        lambda: User.objects.get().groups.add(Group.objects.get()),
    ],
    ids=["expired", "signed out everywhere", "demoted", "put in a group that reads nothing"],
)
def test_a_viewer_who_was_let_in_is_refused_at_the_next_message(session, change):
    save_group("nothing", [], actor="console")
    viewer = admitted("night", "operator")
    next_message(viewer)
    change()
    with pytest.raises(Forbidden):
        next_message(viewer)
