"""A thread with only some of its events."""

import html
import re

from agents_app.oversight.approvals import decide, pending
from sessions_app.log.append import append
from sessions_app.log.event import Draft
from sessions_app.log.payloads import AssistantMsg, Feedback, UserMsg
from tests.support import logs
from tests.support.agents import OPERATOR, make_agent, run
from tests.support.model_server import call
from tests.support.pages import markup, pieces, words

FILTER = "/sessions/notes/filter"


def shown(client, address=FILTER, **query):
    return list(pieces(markup(client.get(address, query or None))))


def link(page, relation):
    found = re.search(rf'href="([^"]*)" rel="{relation}"', page)
    return found and FILTER + html.unescape(found[1])


def test_a_match_is_drawn_as_in_the_thread_with_its_call_and_its_runs_heading(viewer, session):
    in_run = (logs.called("a"), AssistantMsg(text="Hm."), logs.result("a"))
    append(session, UserMsg(text="Hi"), *(Draft(each, run_id="run-0123456789") for each in in_run))
    thread = pieces(markup(viewer.get("/sessions/notes/")))
    filtered = pieces(markup(viewer.get(FILTER, {"type": "TOOL_RESULT"})))

    assert filtered == {name: thread[name] for name in ("run-2", "event-2")}
    for run_id in ("run-0123456789", "23456789"):
        assert shown(viewer, run_id=run_id) == ["run-2", "event-2", "event-3"]
    assert "No event matches" in markup(viewer.get(FILTER, {"run_id": "other"}))


def test_times_are_those_shown_which_for_an_import_is_when_it_happened(viewer, session):
    hour = 3600 * 10**9
    drafts = (Draft(UserMsg(text="Old"), occurred_at=n * hour) for n in (1, 2, 3))
    append(session, *drafts, origin="imported")
    _, middle, _ = append(session, *[UserMsg(text="New")] * 3)

    assert shown(viewer, since="1970-01-01T11:00+09:00", until="1970-01-01T03:00Z") == ["event-2"]
    assert shown(viewer, since=middle.timestamp) == ["event-5", "event-6"]
    assert viewer.get(FILTER, {"since": "noon"}).status_code == 422


def test_pages_lead_through_every_match_in_both_directions(viewer, session):
    append(session, *[Feedback(text="Stop"), *[UserMsg(text="Hi")] * 9] * 60)
    newest = markup(viewer.get(FILTER, {"type": "FEEDBACK"}))
    earlier = markup(viewer.get(link(newest, "prev")))

    assert [*pieces(earlier), *pieces(newest)] == [f"event-{seq}" for seq in range(1, 600, 10)]
    assert (link(newest, "next"), link(earlier, "prev")) == (None, None)
    assert shown(viewer, link(earlier, "next")) == list(pieces(newest))
    assert shown(viewer, type="FEEDBACK", since="1")[0] == "event-1"


def test_the_page_counts_only_the_new_events_that_match(viewer, session):
    append(session, Feedback(text="Old"))
    page = markup(viewer.get(FILTER, {"type": "FEEDBACK"}))
    poll = html.unescape(re.search(r'id="news"[^>]*hx-get="([^"]*)"', page)[1])
    assert words(markup(viewer.get(poll))) == "Not live while filtered"

    append(session, Feedback(text="New"), UserMsg(text="Hi"), Feedback(text="New"))
    news = markup(viewer.get(poll))
    assert "Show 2 new matches" in news
    address = html.unescape(re.search(r'<a href="([^"]*)"', news)[1])
    assert shown(viewer, address) == ["event-2", "event-4"]


def test_a_decision_far_from_its_request_is_still_shown(viewer, model, tools):
    agent = make_agent(model, tools.fleet)
    model.script(call("delete_volume", id="v"))
    run(agent)
    append(agent.main_session, *[UserMsg(text="Hi")] * 450)
    decide(pending().get(), "deny", actor=OPERATOR)
    page = markup(viewer.get("/sessions/fleet/filter", {"type": "APPROVAL_DECIDED"}))
    assert "Denied by owner" in words(page)
