"""What requests that wait for a person cost the console, and how soon an approval releases them.

Each is a stream in a session of its own, all of one agent, and the protocols take turns.
"""

import asyncio
import json
import time
from argparse import ArgumentParser, Namespace
from statistics import median

import httpx2

from agents_app.gateway.client import KEEP_ALIVE_SECONDS, in_thread
from agents_app.oversight.approvals import pending
from agents_app.runs.queue import find_agent
from benchmarks.gateway.clients import PATHS, add_coder
from benchmarks.live import installation
from benchmarks.live.installation import PATIENCE_SECONDS, Installation
from benchmarks.results import percentile, report
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Role
from tests.support.model_server import ModelServer, call, interleaved, say

MAX_HOLDS = 1000
"""As many as one request can approve."""
JOINING_AT_ONCE = 5
PAGES = {"Home": "/", "Inbox": "/inbox/", "Thread": "/sessions/held-0/"}
SPOKEN = list(PATHS)


def add_arguments(parser: ArgumentParser) -> None:
    installation.add_arguments(parser)
    parser.add_argument("--holds", type=int, default=500, help=f"up to {MAX_HOLDS}")
    parser.add_argument("--rounds", type=int, default=15, help="how often to load each page")


def run(options: Namespace) -> None:
    if not 1 <= options.holds <= MAX_HOLDS or options.rounds < 1:
        raise Invalid(f"--holds must be from 1 to {MAX_HOLDS}, and --rounds at least 1.")
    with ModelServer() as model:
        model.respond = interleaved(say("I will drop it."), call("drop_table", table="customers"))
        token, cookie = add_coder(model.url), installation.sign_in("person", Role.OPERATOR)
        with (
            installation.running(options, HARNESS_WORKERS="8") as console,
            httpx2.Client(base_url=console.url, timeout=None, trust_env=False) as person,
        ):
            person.headers["cookie"] = cookie
            asyncio.run(_measure(console, person, token, options))


async def _measure(
    console: Installation, person: httpx2.Client, token: str, options: Namespace
) -> None:
    held = f"{options.holds} held"
    await in_thread(_time_pages, person, {"Home": "/", "Inbox": "/inbox/"}, 1)
    threads, megabytes, share = await in_thread(_at_rest, console)
    clients = await _hold(console, token, options.holds)
    more_threads, more_megabytes, more_share = await in_thread(_at_rest, console)
    report(f"Threads, {held}", f"{more_threads}, and {threads} before")
    report(f"Memory, {held}", f"{more_megabytes:.0f} MB, and {megabytes:.0f} MB before")
    report(f"Idle CPU, {held}", f"{more_share:.1%} of a core, and {share:.1%} before")
    share = await in_thread(_after_an_event, console)
    report(f"CPU after an event in their agent's main session, {held}", f"{share:.1%} of a core")
    while_held = await in_thread(_time_pages, person, PAGES, options.rounds)

    ids = await in_thread(lambda: [approval.pk for approval in pending()])
    began = time.monotonic()
    await in_thread(_approve, person, token, ids)
    answered = time.monotonic() - began
    delays = [moment - began for moment in await asyncio.gather(*clients)]
    await in_thread(installation.settle)

    for page, alone in (await in_thread(_time_pages, person, PAGES, options.rounds)).items():
        ratio = f"{while_held[page] / alone:.2f}x the {alone:.0f} ms with none"
        report(f"{page} page, {held}", f"{while_held[page]:.0f} ms, {ratio}")
    report(
        f"Approving {len(ids)} at once",
        f"answered in {answered:.1f} s; half released within {percentile(delays, 50):.1f} s, "
        f"all within {max(delays):.1f} s",
    )


async def _hold(console: Installation, token: str, how_many: int) -> list[asyncio.Task[float]]:
    clients: list[asyncio.Task[float]] = []
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (cards := await in_thread(lambda: pending().count())) < how_many:
        if any(each.done() for each in clients) or time.monotonic() > deadline:
            raise Conflict(f"Only {cards} requests were held.")
        for number in range(len(clients), min(cards + JOINING_AT_ONCE, how_many)):
            clients.append(asyncio.create_task(_released(console, token, number)))
        await asyncio.sleep(0.05)
    return clients


async def _released(console: Installation, token: str, number: int) -> float:
    """Return when the call arrived. An HTTP client would take more CPU than the server does."""
    name = SPOKEN[number % len(SPOKEN)]
    history = [{"role": "user", "content": f"Tidy up database {number}."}]
    request = {"input": history} if name == "responses" else {"messages": history, "max_tokens": 99}
    body = json.dumps(request | {"model": name, "stream": True})
    reader, writer = await asyncio.open_connection("127.0.0.1", console.port)
    try:
        writer.write(
            f"POST /gateway/coder{PATHS[name]} HTTP/1.1\r\nhost: 127.0.0.1\r\n"
            f"authorization: Bearer {token}\r\nx-harness-session: held-{number}\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n{body}".encode()
        )
        if b"drop_table" not in (response := await reader.read()):
            raise Conflict(f"A response ended without its call: {response[-300:]!r}")
        return time.monotonic()
    finally:
        writer.close()


def _at_rest(console: Installation) -> tuple[int, float, float]:
    """Return threads, megabytes, and the share of a core over two rounds of keep-alives."""
    installation.settle()
    cpu, seconds = console.cpu_seconds(), 2 * KEEP_ALIVE_SECONDS
    time.sleep(seconds)
    return console.threads(), console.megabytes(), (console.cpu_seconds() - cpu) / seconds


def _after_an_event(console: Installation) -> float:
    """Return the share of a core over one round of keep-alives."""
    cpu = console.cpu_seconds()
    append(find_agent("coder").main_session, UserMsg(text="Hello."))
    time.sleep(KEEP_ALIVE_SECONDS)
    return (console.cpu_seconds() - cpu) / KEEP_ALIVE_SECONDS


def _time_pages(person: httpx2.Client, pages: dict[str, str], rounds: int) -> dict[str, float]:
    def milliseconds(path: str) -> float:
        return person.get(path).raise_for_status().elapsed.total_seconds() * 1000

    return {page: median(milliseconds(path) for _ in range(rounds)) for page, path in pages.items()}


def _approve(person: httpx2.Client, token: str, ids: list[str]) -> None:
    decision, headers = {"decision": "approve", "ids": ids}, {"authorization": f"Bearer {token}"}
    person.post("/api/v1/approvals", json=decision, headers=headers).raise_for_status()
