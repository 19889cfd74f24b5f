"""Events in the admin."""

import html
import re

import pytest

from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.audit import audit
from sessions_app.log.payloads import AssistantMsg, UserMsg
from sessions_app.models import EventRow
from tests.support.pages import markup, signed_in

EVENTS = "/admin/sessions_app/eventrow/"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", [("other", 1), *(("notes", seq) for seq in range(120, 0, -1))]),
        ("?type=USER_MSG", [("other", 1), *(("notes", seq) for seq in range(119, 0, -2))]),
        ("?type=USER_MSG&session=notes", [("notes", seq) for seq in range(119, 0, -2)]),
    ],
)
def test_the_pages_hold_each_event_once_newest_first(session, query, expected):
    append(session, *[UserMsg(text="Hello"), AssistantMsg(text="Hi")] * 60)
    append(open_session("other"), UserMsg(text="Hello"))
    audit("user:admin", "user.added")
    admin, found = signed_in("admin"), []
    while query is not None:
        page = markup(admin.get(EVENTS + query))
        found += [(name, int(seq)) for name, seq in re.findall(r">(\w+) · (\d+)</a>", page)]
        older = re.search(r'href="([^"]+)">Older', page)
        query = older and html.unescape(older[1])
    assert found == expected


def test_an_event_is_shown_but_cannot_be_added_changed_or_deleted(session):
    append(session, UserMsg(text="<b>Hello</b>"))
    admin, event = signed_in("admin"), f"{EVENTS}{EventRow.objects.get().pk}"
    assert "&lt;b&gt;Hello" in markup(admin.get(f"{event}/change/"))
    for page in (EVENTS, f"{EVENTS}add/", f"{event}/change/", f"{event}/delete/"):
        assert admin.post(page).status_code in (404, 405)
