"""Three other session stores on SQLite, each used as its documentation shows, with its defaults.

Every method returns the seconds that the store's own call took. A coroutine is timed from inside
its running event loop, so no peer pays for starting one.
"""

import asyncio
import os
import sqlite3
import time
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from agents import SQLiteSession, set_tracing_disabled
from google.adk.events import Event
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai.types import Content, Part
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.results import tell
from benchmarks.store.talk import Said


class Peer(Protocol):
    package: str
    path: Path

    def append(self, messages: Sequence[Said]) -> float: ...

    def read(self, count: int) -> float:
        """The newest `count` messages."""


@contextmanager
def peers() -> Iterator[list[Peer]]:
    """Empty, and on the same disk as the console."""
    set_tracing_disabled(True)
    os.environ["LANGSMITH_TRACING"] = os.environ["LANGSMITH_TRACING_V2"] = "false"
    with TemporaryDirectory(prefix="harness-peers-") as name, asyncio.Runner() as loop:
        folder = Path(name)
        with SqliteSaver.from_conn_string(str(folder / "langgraph.db")) as saver:
            yield [
                OpenAiAgents(folder / "agents.db", loop),
                GoogleAdk(folder / "adk.db", loop),
                LangGraph(folder / "langgraph.db", saver),
            ]


def tell_durability(peer: Peer) -> None:
    """Report `synchronous` from a new connection, since no peer sets it."""
    with closing(sqlite3.connect(peer.path)) as database:
        [(journal,)] = database.execute("PRAGMA journal_mode")
        [(level,)] = database.execute("PRAGMA synchronous")
    synchronous = ("OFF", "NORMAL", "FULL", "EXTRA")[level]
    tell(f"{peer.package} {version(peer.package)}: journal {journal}, synchronous {synchronous}")


class OpenAiAgents:
    package = "openai-agents"

    def __init__(self, path: Path, loop: asyncio.Runner) -> None:
        self.path, self._loop = path, loop
        self._session = SQLiteSession("bench", path)

    def append(self, messages: Sequence[Said]) -> float:
        items: list[Any] = [{"role": role, "content": text} for role, text in messages]
        return self._loop.run(_timed(self._session.add_items(items)))[0]

    def read(self, count: int) -> float:
        seconds, items = self._loop.run(_timed(self._session.get_items(limit=count)))
        assert len(items) == count
        return seconds


class GoogleAdk:
    package = "google-adk"

    def __init__(self, path: Path, loop: asyncio.Runner) -> None:
        self.path, self._loop = path, loop
        self._service = SqliteSessionService(str(path))
        self._key = {"app_name": "bench", "user_id": "bench", "session_id": "bench"}
        self._session = loop.run(self._service.create_session(**self._key))

    def append(self, messages: Sequence[Said]) -> float:
        events = [self._event(said) for said in messages]
        return self._loop.run(_timed(self._service.append_events(self._session, events)))[0]

    def read(self, count: int) -> float:
        newest = GetSessionConfig(num_recent_events=count)
        reading = self._service.get_session(**self._key, config=newest)
        seconds, session = self._loop.run(_timed(reading))
        assert len(session.events) == count
        return seconds

    def _event(self, said: Said) -> Event:
        role = "user" if said.role == "user" else "model"
        return Event(author=said.role, content=Content(role=role, parts=[Part(text=said.text)]))


class LangGraph:
    """A checkpoint holds a thread's whole state, so it is written whole and read whole."""

    package = "langgraph-checkpoint-sqlite"

    def __init__(self, path: Path, saver: SqliteSaver) -> None:
        self.path = path
        builder = StateGraph(MessagesState).add_node("chat", lambda state: {})
        self._graph = builder.add_edge(START, "chat").compile(checkpointer=saver)
        self._thread: Any = {"configurable": {"thread_id": "bench"}}

    def append(self, messages: Sequence[Said]) -> float:
        update = {"messages": [{"role": role, "content": text} for role, text in messages]}
        start = time.perf_counter()
        self._graph.update_state(self._thread, update, as_node="chat")
        return time.perf_counter() - start

    def read(self, count: int) -> float:
        start = time.perf_counter()
        state = self._graph.get_state(self._thread)
        seconds = time.perf_counter() - start
        assert len(state.values["messages"]) == count
        return seconds


async def _timed(call: Awaitable[Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = await call
    return time.perf_counter() - start, result
