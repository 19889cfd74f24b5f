"""The home page."""

import html
import re

from agents_app.oversight.pausing import pause_agent
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.work.jobs import follow_logs
from tests.support.agents import apply_text, make_agent, run
from tests.support.model_server import fail
from tests.support.pages import markup, words


def test_the_empty_page_teaches_an_agent_file_that_works(operator):
    example = re.search(r"<pre[^>]*>(.*?)</pre>", markup(operator.get("/")), re.DOTALL)[1]
    assert len(example.splitlines()) == 5
    apply_text(html.unescape(example))
    page = words(markup(operator.get("/")))
    assert "helper Idle" in page
    assert "harness apply" not in page


def test_sessions_are_paged_with_the_most_recently_active_first(viewer):
    sessions = [open_session(f"ticket-{number}") for number in range(30)]
    append(sessions[3], UserMsg(text="The printer is on fire."))

    first, second = (words(markup(viewer.get("/", {"page": page}))) for page in (1, 2))
    listed = re.findall(r"ticket-\d+", first + second)
    assert (listed[0], len(listed), len(set(listed))) == ("ticket-3", 30, 30)
    assert "The printer is on fire." in first
    assert re.findall(r"ticket-\d+", words(markup(viewer.get("/?q=t-17")))) == ["ticket-17"]


def test_the_order_is_the_same_before_and_after_the_scheduler_has_seen_a_session(viewer):
    sessions = [open_session(f"ticket-{number}") for number in range(3)]
    for number in (1, 0, 2, 1, 0):
        append(sessions[number], UserMsg(text="Hello."))
        for _ in range(2):
            assert re.findall(r"ticket-\d", words(markup(viewer.get("/"))))[0] == f"ticket-{number}"
            follow_logs()


def test_a_models_label_is_on_the_list_and_the_thread(viewer, model):
    make_agent(model, model_extra='label = "Not a language model."')
    for page in ("/", "/sessions/fleet/"):
        assert "Not a language model." in markup(viewer.get(page))


def test_a_failed_run_and_a_pause_are_shown_with_their_cause(viewer, agent, model):
    model.script(fail(400, "No such deployment."))
    run(agent)
    page = words(markup(viewer.get("/")))
    assert "Last run failed" in page
    assert "No such deployment." in page

    pause_agent(agent, actor="console", reason="The key was refused.")
    assert re.search("Agent paused.*The key was refused", words(markup(viewer.get("/"))))
