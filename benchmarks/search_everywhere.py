"""Times searches across 2,000 sessions that hold a million events between them."""

import random
import time
from argparse import ArgumentParser, Namespace
from statistics import median
from typing import Any

from django.db import connection

from benchmarks.results import report, tell
from sessions_app.access.policy import Principal
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, ToolCall, ToolResult, UserMsg
from sessions_app.log.registry import Payload
from sessions_app.models import Role, Session
from sessions_app.search.global_search import Search, search_everywhere
from sessions_app.search.indexing import catch_up

AGENTS = 20
WORDS = 5000
PAGE = 50
EVERYONE = Principal("user:owner", Role.ADMIN)
RESTRICTED = Principal("token:a", Role.AGENT, "agent-3", readable=frozenset({"USER_MSG"}))


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--sessions", type=int, default=2000, help="of 500 events each")


def run(options: Namespace) -> None:
    chance, began = random.Random(0), time.time_ns()
    for number in range(options.sessions):
        session = Session.objects.create(name=f"s{number}", agent=f"agent-{number % AGENTS}")
        append(session, *(event for _ in range(125) for event in _exchange(chance)))
        catch_up(session)
        if number % 200 == 0:
            tell(f"{number:,} sessions")
    early = str(began + (time.time_ns() - began) // 10)

    cases: list[tuple[str, Principal, dict[str, Any]]] = [
        ("no words", EVERYONE, {}),
        ("the commonest word", EVERYONE, {"q": "w1"}),
        ("a rare word", EVERYONE, {"q": "w4999"}),
        ("a word that is nowhere", EVERYONE, {"q": "walrus"}),
        ("four common words", EVERYONE, {"q": "w2 w3 w4 w5"}),
        ("the commonest word, in the oldest tenth", EVERYONE, {"q": "w1", "until": early}),
        ("a word, agent and type", EVERYONE, {"q": "w9", "agent": "agent-3", "type": ["USER_MSG"]}),
        ("a tool's errors", EVERYONE, {"fact": ["tool:check", "result:failed"]}),
        ("two common things that never meet", EVERYONE, {"q": "check", "type": ["USER_MSG"]}),
        ("a word, for a confined token in a group", RESTRICTED, {"q": "w9"}),
    ]
    for name, principal, asked in cases:
        times = []
        for _ in range(9):
            start = time.perf_counter()
            search_everywhere(principal, Search(**asked), PAGE)
            times.append(time.perf_counter() - start)
        events = f"{options.sessions * 500:,} events, {connection.display_name}"
        report(f"Search of {events}: {name}", f"{median(times) * 1000:.0f} ms")


def _exchange(chance: random.Random) -> list[Payload]:
    def sentence() -> str:
        """Words whose frequencies fall off as those of a language do."""
        return " ".join(f"w{int(WORDS ** chance.random())}" for _ in range(12))

    return [
        UserMsg(text=sentence()),
        ToolCall(call_id="c", name="check", arguments={"about": sentence()}),
        ToolResult(call_id="c", text=sentence(), is_error=chance.random() < 0.01),
        AssistantMsg(text=sentence()),
    ]
