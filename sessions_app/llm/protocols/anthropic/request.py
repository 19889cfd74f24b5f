"""Requests in Anthropic's Messages protocol."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from sessions_app.llm.layout import in_order
from sessions_app.llm.turns import alternating, legal_turns, object_schema, own_thinking
from sessions_app.messages import Message, ModelProfile, Request, ToolSpec
from sessions_app.values import JsonObject

DEFAULT_MAX_TOKENS = 8192
THINKING = "thinking"
REDACTED_THINKING = "redacted_thinking"
NO_TOOLS = ToolSpec(name="no_tools", description="No tool can be called now.")


def body(request: Request) -> JsonObject:
    profile = request.profile
    turns: Iterable[Message] = legal_turns(request.messages, profile)
    if profile.strict_alternation:
        turns = alternating(turns)
    fields: JsonObject = {
        "model": profile.model,
        "max_tokens": profile.max_output_tokens or DEFAULT_MAX_TOKENS,
        "messages": list(_messages(turns, profile)),
        "stream": True,
    }
    if request.system.strip():
        fields["system"] = request.system
    if request.tools:
        fields["tools"] = [_tool(tool, profile) for tool in request.tools]
    elif any(message.calls for message in request.messages):
        # Some servers refuse calls in the history unless the request defines a tool.
        fields["tools"] = [_tool(NO_TOOLS, profile)]
        fields["tool_choice"] = {"type": "none"}
    if profile.prompt_cache:
        # At the top level the server moves the cache mark along, and no message has to change.
        fields["cache_control"] = {"type": "ephemeral"}
    return fields


def _messages(turns: Iterable[Message], profile: ModelProfile) -> Iterator[JsonObject]:
    for role, group in groupby(turns, lambda message: message.role):
        if role == "tool":
            yield {"role": "user", "content": [_result(message) for message in group]}
            continue
        for message in group:
            content = _reply(message, profile) if role == "assistant" else _content(message)
            # llama.cpp hands blocks to a chat template as they are, and many print the brackets.
            only_text = len(content) == 1 and message.text
            yield {"role": role, "content": only_text or content}


def _content(message: Message) -> list[JsonObject]:
    blocks: list[JsonObject] = [{"type": "text", "text": message.text}] if message.text else []
    for picture in message.pictures:
        source = {"type": "base64", "media_type": picture.media_type, "data": picture.base64}
        blocks.append({"type": "image", "source": source})
    return blocks


def _reply(message: Message, profile: ModelProfile) -> list[JsonObject]:
    pieces = in_order(message, profile, _thinking(message, profile), _calls(message))
    blocks = [{"type": "text", "text": p} if isinstance(p, str) else p for _, p in pieces]
    while blocks[-1]["type"] in (THINKING, REDACTED_THINKING):
        blocks.pop()  # A reply that was cut off may end so, but a message may not.
    return blocks


def _calls(message: Message) -> list[JsonObject]:
    return [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in message.calls
    ]


def _result(message: Message) -> JsonObject:
    block: JsonObject = {
        "type": "tool_result",
        "tool_use_id": message.call_id,
        "content": _content(message) if message.pictures else message.text,
    }
    if message.is_error:
        block["is_error"] = True
    return block


def _thinking(message: Message, profile: ModelProfile) -> list[JsonObject]:
    blocks: list[JsonObject] = []
    for piece in own_thinking(message, profile, THINKING, REDACTED_THINKING):
        if not piece.sealed:
            # The sequence is checked as a whole, so one piece without its seal spoils all.
            return []
        readable = {"thinking": piece.text} if piece.source == THINKING else {}
        blocks.append({"type": piece.source, **readable, **piece.sealed})
    return blocks


def _tool(tool: ToolSpec, profile: ModelProfile) -> JsonObject:
    return {
        "name": tool.name,
        "description": tool.description,
        "input_schema": object_schema(tool, profile),
    }
