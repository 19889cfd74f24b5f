"""A desktop, a phone and API clients come and go during a burst, and all end with the log."""

import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

import httpx2
import pytest
from playwright.sync_api import expect

from tests.browser.conftest import KEEP_THE_SOCKET
from tests.support.console import eventually

WRITERS, EACH = 3, 40
TOTAL = WRITERS * EACH


def stream(console, token=None, **headers):
    return httpx2.stream(
        "GET",
        f"{console.url}/api/v1/sessions/burst/stream",
        headers={"Authorization": f"Bearer {token or console.token}", **headers},
        timeout=60,
        trust_env=False,
    )


def follow_and_drop(console, seed):
    random, seen = Random(seed), []
    while len(seen) < TOTAL:
        leave_at = min(TOTAL, len(seen) + random.randint(1, 40))
        with stream(console, **{"Last-Event-ID": str(seen[-1]["seq"] if seen else 0)}) as response:
            for line in response.iter_lines():
                if line.startswith("data: "):
                    seen.append(json.loads(line.removeprefix("data: ")))
                if len(seen) == leave_at:
                    break
    return seen


def write(console, writer):
    for number in range(0, EACH, 2):
        texts = [f"{writer}.{number}", f"{writer}.{number + 1}"]
        batch = [{"event_type": "USER_MSG", "payload": {"text": text}} for text in texts]
        console.post("/sessions/burst/events", {"events": batch})


@pytest.mark.slow
def test_every_viewer_ends_with_exactly_the_log(page, console):
    console.post("/sessions", {"name": "burst"})
    page.goto(console.link)
    browser, signed_in = page.context.browser, page.context.storage_state()
    phone = browser.new_page(storage_state=signed_in, viewport={"width": 375, "height": 700})
    page.add_init_script(KEEP_THE_SOCKET)
    page.goto("/sessions/burst/")

    with ThreadPoolExecutor(8) as pool:
        early = pool.submit(follow_and_drop, console, 0)
        writers = [pool.submit(write, console, writer) for writer in range(WRITERS)]
        eventually(lambda: console.get("/sessions/burst")["last_seq"] > 10)
        late = [pool.submit(follow_and_drop, console, seed) for seed in (1, 2)]
        page.evaluate("socket.close(1000)")
        phone.goto(f"{console.url}/sessions/burst/?at=1")
        for writer in writers:
            writer.result()
        streamed = [follower.result() for follower in (early, *late)]

    log = console.events("burst")
    assert len(log) == TOTAL
    assert streamed == [log] * 3
    for viewer in (page, phone):
        rows = viewer.locator("article[id^=event-]")
        eventually(lambda: viewer.mouse.wheel(0, 10_000) or rows.count() == TOTAL)  # noqa: B023
        expect(rows).to_contain_text([event["payload"]["text"] for event in log])

    token = console.run("token", "create", "brief", "--role", "viewer").stdout.strip()
    with stream(console, token, **{"Last-Event-ID": str(TOTAL)}) as response:
        console.run("token", "revoke", "brief")
        console.post("/sessions/burst/feedback", {"text": "Not for a revoked token."})
        rest = response.read().decode()
    assert "no longer valid" in rest
    assert "Not for a revoked token." not in rest

    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto("/api/v1/docs")
    expect(page.get_by_text("/api/v1/sessions/{name}/stream")).to_be_visible()
    assert [url for url in asked if not url.startswith((console.url, "data:"))] == []
