"""Reading a thread in a browser: long ones, hostile ones, and over a poor connection."""

import itertools

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import KEEP_THE_SOCKET

NAMES = (f"notes-{number}" for number in itertools.count())
SEQS = "[...document.querySelectorAll('#thread .row')].map((row) => Number(row.dataset.seq))"


@pytest.fixture
def page(owner):
    return owner


@pytest.fixture
def name(shared):
    return shared.post("/sessions", {"name": next(NAMES)})["name"]


@pytest.fixture
def post(shared, name):
    def post(*events):
        batch = [{"event_type": kind, "payload": payload, **rest} for kind, payload, rest in events]
        shared.post(f"/sessions/{name}/events", {"events": batch})

    return post


def lines(count):
    return [("USER_MSG", {"text": "A line"}, {})] * count


def open_thread(page, name, query=""):
    page.goto(f"/sessions/{name}/{query}")
    expect(page.locator("#connection")).to_have_text("Live")


@pytest.mark.slow
def test_a_long_thread_pages_and_follows_only_a_reader_at_its_end(page, name, post):
    post(*lines(400))
    page.add_init_script(KEEP_THE_SOCKET)
    open_thread(page, name)
    post(*lines(1))
    expect(page.locator("#event-401")).to_be_in_viewport()

    # A heartbeat comes between the scroll and the browser's event for it.
    page.evaluate("""() => {
        document.getElementById("scroller").scrollTop = 0;
        socket.onmessage({ data: '{"cursor": 401}' });
    }""")
    expect(page.locator("#event-201")).to_be_attached()
    expect(page.locator("#event-301")).to_be_in_viewport()
    post(*lines(3))
    expect(page.locator("#jump")).to_have_text("3 new ↓")
    expect(page.locator("#event-301")).to_be_in_viewport()
    page.locator("#jump").click()
    expect(page.locator("#event-404")).to_be_in_viewport()
    assert page.evaluate(SEQS) == list(range(201, 405))

    open_thread(page, name, "?at=40")
    expect(page.locator("#event-40[aria-current]")).to_be_in_viewport()
    for last in (190, 290, 304):
        page.get_by_role("button", name="Show later").click()
        expect(page.locator(f"#event-{last}")).to_be_attached()
    assert page.evaluate(SEQS) == list(range(1, 405))

    # A page that is left open lets go of its oldest rows, and can fetch them again.
    page.locator("#jump").click()
    for last in (904, 1404, 1904):
        post(*lines(500))
        expect(page.locator(f"#event-{last}")).to_be_in_viewport()
    first = page.evaluate(SEQS)[0]
    assert first > 1000
    page.evaluate("document.getElementById('scroller').scrollTop = 0")
    expect(page.locator(f"#event-{first - 100}")).to_be_attached()
    assert page.evaluate(SEQS) == list(range(first - 100, 1905))


def test_it_reconnects_after_any_close_code_and_shows_what_it_missed(page, name, post):
    sockets = []

    def relay(route):
        route.connect_to_server()
        sockets.append(route)

    page.route_web_socket("**/live*", relay)
    post(*lines(40))
    open_thread(page, name)
    for code, last in ((1000, 45), (1001, 50), (1011, 55)):
        sockets[-1].close(code=code)
        post(*lines(5))
        expect(page.locator(f"#event-{last}")).to_be_visible()
        assert sockets[-1].url.endswith(f"after={last - 5}")
        assert page.evaluate(SEQS) == list(range(1, last + 1))


def test_markup_in_any_text_is_inert_on_the_page_and_over_the_socket(page, name, post, tools):
    text = (
        f"[a](javascript:document.title='hit') ![chart]({tools.url}/chart.png) "
        f'"><img class=planted src="{tools.url}/x" onerror="document.title=\'hit\'">'
        f'<p class=planted hx-post="/sessions/{name}/reset" hx-trigger="load"></p>'
    )
    spoken = ("USER_MSG", "ASSISTANT_MSG", "OBSERVATION", "FEEDBACK", "SUMMARY")
    events = [
        *((kind, {"text": text}, {"timestamp": "2024-03-01T10:00:00Z"}) for kind in spoken),
        ("TOOL_CALL", {"call_id": text, "name": text, "arguments": {text: text}}, {}),
        ("TOOL_RESULT", {"call_id": text, "text": text}, {}),
        ("SYSTEM_ACTION", {"action": text[-200:], "details": text}, {"run_id": text[-200:]}),
    ]
    asked = []
    page.on("request", lambda request: asked.append((request.method, request.url)))
    post(*events)
    open_thread(page, name)
    post(*events)

    expect(page.locator("#event-16")).to_contain_text("hx-post")
    expect(page.locator(".planted, #thread img, [href^=javascript]")).to_have_count(0)
    assert [(m, url) for m, url in asked if m != "GET" or url.startswith(tools.url)] == []
    assert page.title() != "hit"
    for seq in (1, 9):
        expect(page.locator(f"#event-{seq} time")).to_contain_text("19:00")


@pytest.mark.slow
def test_a_page_catches_up_on_more_than_one_socket_message_holds(page, name, post):
    page.add_init_script(KEEP_THE_SOCKET)
    open_thread(page, name)
    page.evaluate("window.sameLoad = true")
    post(*[("USER_MSG", {"text": "word " * 3200 + f"😀 End {n}."}, {}) for n in range(1, 71)])
    expect(page.locator("#event-70")).to_contain_text("End 70.")
    assert page.evaluate(SEQS) == list(range(1, 71))

    sizes = []
    page.on(
        "websocket", lambda socket: socket.on("framereceived", lambda it: sizes.append(len(it)))
    )
    page.evaluate("socket.close()")
    # Each invisible character is spelt out, so this one call draws over 1 MiB.
    command = "echo The end. " + "\u200b" * 40_000
    post(("TOOL_CALL", {"call_id": "a", "name": "Bash", "arguments": {"command": command}}, {}))
    expect(page.locator("#event-71")).to_contain_text("The end.")
    assert sum(sizes) > 2**20
    assert page.evaluate("window.sameLoad")
