"""Reading a reply takes work in proportion to its length."""

import json
import tracemalloc
from dataclasses import replace

import pytest

from sessions_app.llm.protocols import protocol_named
from sessions_app.llm.sse import EventSplitter
from tests.support.model_dialects import pieces
from tests.support.model_server import calls, say, think
from tests.support.streams import as_bytes, events_of, feed

CHUNK = 32
ANSWERS = {
    "text": say,
    "reasoning": think,
    "arguments": lambda text: calls(("w", json.dumps({"t": text}, ensure_ascii=False), "x")),
}
CHAT_DELTAS = {
    "details": lambda piece: {"reasoning_details": [{"type": "reasoning.text", "text": piece}]},
    "parts": lambda piece: {"content": [{"type": "thinking", "thinking": piece}]},
    "named": lambda piece: {"tool_calls": [{"function": {"name": "w", "arguments": piece}}]},
}


def bytes_allocated(protocol, events):
    """Add up the memory that each event needs. Copying all that came before shows as growth."""
    reader, splitter, total = protocol_named(protocol).reader(), EventSplitter(), 0
    chunks = [as_bytes([event]) for event in events]
    tracemalloc.start()
    try:
        for chunk in chunks:
            tracemalloc.clear_traces()
            feed(reader, splitter, chunk)
            total += tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return total


def assert_linear(protocol, events_for):
    """The dash makes Python copy where it would extend, and braces could end a call."""
    short, long = (events_for("—" + "{}" * (CHUNK * chunks // 2)) for chunks in (100, 400))
    assert bytes_allocated(protocol, long) < 5 * bytes_allocated(protocol, short)


@pytest.mark.parametrize("kind", ANSWERS)
def test_four_times_the_reply_is_four_times_the_work(protocol, kind):
    def events_for(text):
        return events_of(protocol, replace(ANSWERS[kind](text), chunk_size=CHUNK))

    assert_linear(protocol, events_for)


@pytest.mark.parametrize("kind", CHAT_DELTAS)
def test_so_it_is_in_the_forms_of_compatible_servers(kind):
    def events_for(text):
        written = pieces(f'{{"t": "{text}"}}', CHUNK)
        return [{"choices": [{"delta": CHAT_DELTAS[kind](piece)}]} for piece in written]

    assert_linear("openai", events_for)
