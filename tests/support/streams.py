"""Streams of a scripted answer with a server's bad habits, and reading them without a network."""

import json
from dataclasses import replace

from sessions_app.llm.protocols import protocol_named
from sessions_app.llm.sse import DONE, EventSplitter, data_of
from tests.support.model_dialects import ChatCompletions, Messages, Responses
from tests.support.model_server import server_sent

DIALECTS = {"openai": ChatCompletions, "anthropic": Messages, "responses": Responses}
BODY = {
    "model": "m",
    "stream_options": {"include_usage": True},
    "include": ["reasoning.encrypted_content"],
}


def events_of(protocol, answer):
    return list(DIALECTS[protocol]().events(BODY, answer, (50, 9)))


def with_blocks(answer, blocks):
    made = tuple(it for kind, it in blocks if kind == "call")
    return replace(answer, order=tuple(blocks), calls=made)


def as_bytes(events, newline="\n"):
    return "".join(map(server_sent, events)).replace("\n", newline).encode()


def feed(reader, splitter, chunk):
    for event in splitter.feed(chunk):
        if (data := data_of(event)) not in ("", DONE):
            parsed = json.loads(data)
            assert reader.error_in(parsed) is None
            reader.read_event(parsed)


def read_chunks(protocol, chunks):
    reader, splitter = protocol_named(protocol).reader(), EventSplitter()
    for chunk in chunks:
        feed(reader, splitter, chunk)
    return reader


def read_stream(protocol, events):
    return read_chunks(protocol, [as_bytes(events)])


def read_whole(protocol, document):
    reader = protocol_named(protocol).reader()
    reader.read_document(json.loads(json.dumps(document)))
    return reader


def runnable(reader):
    """The calls that the loop would run. A reply with no stated end is asked for again."""
    proposed = reader.reply("m").calls if reader.finish else ()
    return [(each.name, each.arguments) for each in proposed if not each.problem]


def meaning(reader):
    """The reply, less the spelling of its arguments, which some documents hold as objects."""
    reply = reader.reply("m")
    made = [(each.provider_id, each.name, each.arguments, each.problem) for each in reply.calls]
    return replace(reply, calls=()), made, [(c.is_complete, c.is_known_kind) for c in reader.calls]
