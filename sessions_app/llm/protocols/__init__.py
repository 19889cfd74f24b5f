"""The wire protocols. Each is a folder that builds a request, parses one, and reads a reply."""

from sessions_app.errors import Invalid
from sessions_app.llm.protocols import anthropic, chat_completions, responses
from sessions_app.llm.protocols.protocol import Protocol

PROTOCOLS = {
    each.name: each for each in (chat_completions.PROTOCOL, responses.PROTOCOL, anthropic.PROTOCOL)
}


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise Invalid(f"The protocol {name[:40]!r} is not one of {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]
