"""What a thread shows."""

import re
from base64 import b64encode

import pytest
from django.db import connection

from agents_app.events import ToolStarted
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import open_session
from sessions_app.context.checkpoints import reset_context
from sessions_app.log.append import append
from sessions_app.log.event import Draft
from sessions_app.log.payloads import (
    AssistantMsg,
    Image,
    ModelCall,
    RunEnded,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.registry import PAYLOAD_TYPES, Payload
from sessions_app.pages.rows import REACH
from tests.support.agents import events, run
from tests.support.model_server import calls, say
from tests.support.pages import markup, pieces, words


def rows(client, url="/sessions/notes/"):
    return {name: words(piece) for name, piece in pieces(markup(client.get(url))).items()}


def chatter(count):
    return [UserMsg(text=f"Line {number}") for number in range(count)]


def test_a_run_is_a_heading_over_its_steps_with_each_result_beside_its_call(viewer, agent, model):
    thinking = calls(("search_history", {"query": "disk"}), reasoning="Better look first.")
    model.script(thinking, say("All is **well**.", usage=(900, 7)))
    finished = run(agent, "How are the disks?")

    shown = rows(viewer, "/sessions/fleet/")
    [heading] = [text for name, text in shown.items() if name.startswith("run-")]
    assert f"Run {finished.id[-8:]} Done manual 2 steps" in heading
    [call] = [text for text in shown.values() if text.startswith("Tool")]
    assert re.search("search_history.*disk.*Result.*How are the disks", call)
    everything = " ".join(shown.values())
    assert "Step 2 900 in 7 out" in everything
    assert "Reasoning Better look first." in everything
    assert "Started" not in everything


def test_a_runs_duration_includes_the_model_call_that_it_opens_with(viewer, session):
    facts = {"purpose": "step", "model": "m", "projection": 1, "digest": "", "estimate": 9}
    step = Draft(ModelCall(**facts, built_at=0, latency_ms=20_000), run_id="r", occurred_at=10**18)
    end = Draft(RunEnded(status="done"), run_id="r", occurred_at=10**18 + 3 * 10**9)
    append(session, step, end)

    assert "23.0 s" in rows(viewer)["run-1"]


def test_feedback_is_queued_until_a_step_that_was_built_after_it(viewer, agent, fleet, model):
    def interrupted(request):
        give_feedback(fleet, "At most 6.", actor="user:operator")
        meanwhile.extend(rows(viewer, "/sessions/fleet/").values())
        connection.close()
        return say("Launching 9.")

    meanwhile = []
    model.script(interrupted, say("Holding at 6."))
    run(agent)

    assert any("At most 6. operator queued" in row for row in meanwhile)
    feedback, step = events(fleet, "FEEDBACK")[0], events(fleet, "MODEL_CALL")[1]
    row = pieces(markup(viewer.get("/sessions/fleet/")))[f"event-{feedback.seq}"]
    assert re.search(rf'inspect/{step.seq}/\?seen=\d+">seen in step 2<', row)


def test_reused_call_ids_pair_within_their_own_batch(viewer, session):
    def call(name):
        return ToolCall(call_id="0", name=name)

    def result(text):
        return ToolResult(call_id="0", text=text)

    append(session, call("lost"), UserMsg(text="Again."), call("one"), call("two"))
    append(session, result("first"), result("second"), result("stray"))
    shown = rows(viewer)
    assert list(shown) == ["event-1", "event-2", "event-3", "event-4", "event-7"]
    assert "None yet" in shown["event-1"]
    assert "first" in shown["event-3"]
    assert "second" in shown["event-4"]


@pytest.mark.parametrize(("distance", "together"), [(REACH, True), (REACH + 1, False)])
def test_a_result_far_from_its_call_is_shown_exactly_once(viewer, session, distance, together):
    append(session, ToolCall(call_id="a", name="slow"), *chatter(distance - 1))
    append(session, ToolResult(call_id="a", text="At last."))
    start, end = rows(viewer, "/sessions/notes/rows?after=0&through=5"), rows(viewer)
    assert ("At last." in start["event-1"]) == together
    assert ("At last." in " ".join(end.values())) != together


def test_a_call_that_was_started_again_after_a_crash_shows_that(viewer, session):
    started = ToolStarted(call_id="a", tool="get_status", effect="read")
    append(session, ToolCall(call_id="a", name="get_status"), started, started)
    shown = rows(viewer)
    assert list(shown) == ["event-1", "event-3"]
    assert "get_status began to run" in shown["event-3"]


def test_a_type_without_a_template_and_an_unknown_one_are_shown_plainly(viewer, session):
    class Deployed(Payload):
        event_type = "DEPLOYED"
        build: str

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PAYLOAD_TYPES, "DEPLOYED", Deployed)
        append(session, Deployed(build="v12"))
        assert 'Deployed {"build":"v12"}' in rows(viewer)["event-1"]
    assert 'Deployed {"build":"v12"}' in rows(viewer)["event-1"]


def test_json_is_indented_without_changing_a_digit(viewer, session):
    text = '{"id":12345678901234567890.10,"a":[],"a":"x, {\\"y\\": 1}"}'
    append(session, ToolResult(call_id="a", text=text))
    assert (
        '{ "id": 12345678901234567890.10, "a": [], "a": "x, {\\"y\\": 1}" }'
        in rows(viewer)["event-1"]
    )


def test_markdown_keeps_its_form_and_loses_all_that_could_act(viewer, session):
    text = (
        "**bold** [docs](https://example.com/a) [x](javascript:alert(1)) "
        '![chart](https://example.com/c.png) <img src=x onerror="alert(1)"> <b hx-post="/x">'
    )
    append(session, AssistantMsg(text=text))
    row = pieces(markup(viewer.get("/sessions/notes/")))["event-1"]
    prose = re.search(r'<div class="prose".*?</div>', row, re.DOTALL)[0]
    assert set(re.findall(r"<(\w+)", prose)) == {"div", "p", "strong", "a"}
    assert re.findall(r'href="(.*?)"', prose) == [
        "https://example.com/a",
        "https://example.com/c.png",
    ]


def test_an_image_is_served_through_its_event(viewer, session):
    content = b"\x89PNG and so on"
    image = Image(media_type="image/png", data=b64encode(content).decode())
    append(session, UserMsg(text="Look.", images=(image,)))
    source = re.search(r'<img src="(/sessions/.*?)"', markup(viewer.get("/sessions/notes/")))[1]
    answer = viewer.get(source)
    assert (answer.content, answer["Content-Type"]) == (content, "image/png")
    assert viewer.get(source[:-1] + "1").status_code == 404


def test_a_huge_result_is_clipped_and_can_be_downloaded_whole(viewer, session):
    text = "<p>offer</p> " * 400_000
    append(session, ToolCall(call_id="a", name="offers"), ToolResult(call_id="a", text=text))
    page = markup(viewer.get("/sessions/notes/"))
    assert len(page) < 40_000

    download = viewer.get(re.search(r'href="([^"]*)" download', page)[1])
    assert download.content.decode() == text
    assert download["Content-Disposition"].startswith("attachment")
    assert viewer.get("/sessions/notes/events/2/event.json").json()["payload"]["text"] == text


def test_paging_back_reaches_every_event_once(viewer, session):
    append(session, *chatter(250))
    page, seen = markup(viewer.get("/sessions/notes/")), []
    while True:
        seen = [*pieces(page), *seen]
        if not (gap := re.search(r'name="through" value="(\d+)"', page)):
            break
        page = markup(viewer.get("/sessions/notes/rows", {"after": 0, "through": gap[1]}))
    assert seen == [f"event-{seq}" for seq in range(1, 251)]


def test_an_event_and_a_run_have_addresses(viewer, session):
    append(session, *chatter(300), Draft(UserMsg(text="Here."), run_id="a/b c"), *chatter(300))
    for query in ({"at": 301}, {"run": "a/b c"}):
        page = markup(viewer.get("/sessions/notes/", query))
        assert 'data-at="301"' in page
        assert {"run-301", "event-301", "event-601"} <= pieces(page).keys()
        assert "event-400" not in pieces(page)


def test_search_links_to_what_it_finds(viewer, session):
    append(session, *chatter(3), UserMsg(text="Host a7 serves <billing>."))
    found = markup(viewer.get("/sessions/notes/search", {"q": "billing"}))
    assert "?at=4" in found
    assert "Host a7 serves &lt;billing&gt;." in found


def test_the_database_does_no_more_for_20000_events_than_for_1000(viewer):
    if connection.vendor != "sqlite":
        pytest.skip("It counts the instructions of SQLite's virtual machine.")

    def instructions(name, count):
        session = open_session(name)
        lines = enumerate(chatter(count))
        append(session, *(Draft(line, run_id=f"{name}-{n // 5}") for n, line in lines))
        reset_context(session, actor="user:operator")
        ticks = []
        connection.connection.set_progress_handler(lambda: ticks.append(1), 100)
        for query in ({}, {"at": 500}, {"run": f"{name}-100"}):
            assert 100 <= len(pieces(markup(viewer.get(f"/sessions/{name}/", query)))) <= 250
        connection.connection.set_progress_handler(None, 0)
        return len(ticks)

    short = instructions("short", 1_000)
    assert 0 < instructions("long", 20_000) < short * 1.2
