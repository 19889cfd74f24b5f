"""How long an event takes to reach everyone who is watching its session.

Each page's socket belongs to a signed-in user of its own, half of them operators; each stream of
the API has a token of its own. Another process appends, and the clock starts before it does.
"""

import asyncio
import random
import re
import time
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import cycle

from django.db import connection
from websockets.asyncio.client import connect
from websockets.typing import Origin

from agents_app.models import Agent
from benchmarks.live import installation
from benchmarks.live.fleet import make_agents
from benchmarks.live.installation import Installation
from benchmarks.live.outside import REMARK, Outside
from benchmarks.results import percentile, report, tell
from sessions_app.access.tokens import create_token
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg
from sessions_app.models import Role, Session

_MARK = re.compile(r"Mark (\d+)\.")
JOINING_AT_ONCE = 20
GRACE_SECONDS = 20
"""What has not come so long after the last append is missing."""


def add_arguments(parser: ArgumentParser) -> None:
    installation.add_arguments(parser)
    parser.add_argument("--viewers", type=int, default=200)
    parser.add_argument("--sessions", type=int, default=1, help="to spread the viewers over")
    parser.add_argument("--events", type=int, default=60)
    parser.add_argument("--rate", type=float, default=5, help="events a second, at random times")


def run(options: Namespace) -> None:
    with Outside() as world:
        _watch(make_agents(options.sessions, world.url, every=86_400), options)


def _watch(agents: list[Agent], options: Namespace) -> None:
    numbers = range(options.viewers)
    cookies = [
        installation.sign_in(f"person-{n}", (Role.VIEWER, Role.OPERATOR)[n % 2]) for n in numbers
    ]
    tokens = [create_token(f"reader-{number}", Role.VIEWER) for number in numbers]

    with installation.running(options) as console:
        # A socket is opened by its page, so the server has always drawn one first.
        console.load(agents[0].main_session.get_absolute_url(), cookies[-1])
        for follow, secrets in ((_page, cookies), (_stream, tokens)):
            installation.settle()
            seats = zip(cycle([agent.main_session for agent in agents]), secrets, strict=False)
            feeds = [(session, follow(console, session, secret)) for session, secret in seats]
            delays, missing = asyncio.run(_measure(console, feeds, options))
            p50, p95 = (percentile(delays, rank) * 1000 for rank in (50, 95))
            figure = f"p50 {p50:.0f} ms, p95 {p95:.0f} ms, {missing} missing"
            if follow is _page:
                report(f"Commit to viewer, {len(feeds)} pages", figure)
            else:
                report(f"Commit to client, {len(feeds)} streams of the API", figure)


async def _page(console: Installation, session: Session, cookie: str) -> AsyncIterator[str]:
    async with connect(
        f"ws://127.0.0.1:{console.port}/sessions/{session.name}/live?after={session.last_seq}",
        origin=Origin(console.url),
        additional_headers={"cookie": cookie},
        open_timeout=None,
        proxy=None,
    ) as socket:
        async for message in socket:
            yield str(message)


async def _stream(console: Installation, session: Session, token: str) -> AsyncIterator[str]:
    """Read by hand, since an HTTP client would take more CPU than the server that it measures."""
    reader, writer = await asyncio.open_connection("127.0.0.1", console.port)
    try:
        writer.write(
            f"GET /api/v1/sessions/{session.name}/stream?after={session.last_seq} HTTP/1.1\r\n"
            f"host: 127.0.0.1\r\nauthorization: Bearer {token}\r\n\r\n".encode()
        )
        while True:
            yield (await reader.readuntil(b"\n\n")).decode()
    finally:
        writer.close()


async def _measure(
    console: Installation, feeds: list[tuple[Session, AsyncIterator[str]]], options: Namespace
) -> tuple[list[float], int]:
    """The seconds that each delivery took, and how many never came."""
    for start in range(0, len(feeds), JOINING_AT_ONCE):
        await asyncio.gather(*(anext(feed) for _, feed in feeds[start : start + JOINING_AT_ONCE]))
    sessions = list(dict.fromkeys(session for session, _ in feeds))
    targets = [sessions[number % len(sessions)] for number in range(options.events)]
    began: list[float] = []
    delays: list[float] = []

    async def watch(session: Session, feed: AsyncIterator[str]) -> None:
        awaited = {number for number, target in enumerate(targets) if target == session}
        while awaited:
            arrived = awaited.intersection(map(int, _MARK.findall(await anext(feed))))
            delays.extend(time.monotonic() - began[number] for number in arrived)
            awaited -= arrived

    cpu = console.cpu_seconds()
    watching = asyncio.gather(*(watch(*each) for each in feeds), return_exceptions=True)
    await asyncio.to_thread(_append_to, targets, options.rate, began)
    with suppress(TimeoutError):
        await asyncio.wait_for(watching, GRACE_SECONDS)
    cpu = console.cpu_seconds() - cpu

    tell(f"{len(delays):,} deliveries; {cpu / len(targets) * 1000:.0f} ms of CPU for each event.")
    return delays, sum(targets.count(session) for session, _ in feeds) - len(delays)


def _append_to(targets: list[Session], rate: float, began: list[float]) -> None:
    chance = random.Random(0)
    for number, session in enumerate(targets):
        time.sleep(chance.expovariate(rate))
        began.append(time.monotonic())
        append(session, AssistantMsg(text=f"Mark {number}. {REMARK}"))
    connection.close()
