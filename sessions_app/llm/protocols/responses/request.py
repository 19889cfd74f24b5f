"""Builds requests in the Responses protocol. Nothing is stored at the provider."""

import json
from collections.abc import Iterator

from sessions_app.llm.layout import in_order, split_text
from sessions_app.llm.turns import alternating, legal_turns, object_schema, own_thinking
from sessions_app.messages import Call, Message, ModelProfile, Request, Thinking, ToolSpec
from sessions_app.values import JsonObject

SUMMARY = "summary_text"
"""The source of reasoning that the provider keeps encrypted, and shows only a summary of."""
REASONING = "reasoning_text"
"""The source of reasoning that came in the clear, as open models give it."""
OWN_FIELDS: tuple[str, ...] = ("input", "instructions", "include", "store")
OWN_FIELDS += ("previous_response_id", "conversation", "background")  # These need stored state.


def body(request: Request) -> JsonObject:
    profile = request.profile
    turns = legal_turns(request.messages, profile)
    if profile.strict_alternation:
        turns = tuple(alternating(turns))
    fields: JsonObject = {
        "model": profile.model,
        "input": [item for message in turns for item in _items(message, profile)],
        "stream": True,
        "store": False,
    }
    if request.system.strip():
        fields["instructions"] = request.system
    if request.tools:
        fields["tools"] = [_tool(tool, profile) for tool in request.tools]
    if profile.send_reasoning != "never":
        fields["include"] = ["reasoning.encrypted_content"]
    if profile.max_output_tokens:
        fields["max_output_tokens"] = profile.max_output_tokens
    if profile.sends_cache_control:
        fields["cache_control"] = {"type": "ephemeral"}
    return fields


def _items(message: Message, profile: ModelProfile) -> Iterator[JsonObject]:
    if message.role == "user":
        yield {"role": "user", "content": _content(message)}
    elif message.role == "tool":
        output = _content(message)
        yield {"type": "function_call_output", "call_id": message.call_id, "output": output}
    else:
        yield from _reply(message, profile)


def _content(message: Message) -> str | list[JsonObject]:
    if not message.pictures:
        return message.text
    parts = [{"type": "input_text", "text": message.text}] if message.text else []
    for picture in message.pictures:
        url = f"data:{picture.media_type};base64,{picture.base64}"
        parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
    return parts


def _reply(message: Message, profile: ModelProfile) -> list[JsonObject]:
    pieces = own_thinking(message, profile, SUMMARY, REASONING)
    # The sequence is checked as a whole, so one piece without its seal spoils all.
    reasoning = [_reasoning(p) for p in pieces] if all(p.sealed for p in pieces) else []
    items = []
    for block, piece in in_order(message, profile, reasoning, [_call(c) for c in message.calls]):
        # An item that is sent with its id must come with the reasoning that led to it.
        attached = {k: v for k, v in (block.sealed or {}).items() if reasoning or k != "id"}
        items.append((_said(piece) if isinstance(piece, str) else piece) | attached)
    while items[-1]["type"] == "reasoning":
        items.pop()  # A reply that was cut off may end so, but an item must follow reasoning.
    return items


def _said(text: str) -> JsonObject:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content}


def _call(call: Call) -> JsonObject:
    # Sorted, so that the text is the same before and after a trip through the log.
    arguments = json.dumps(call.arguments, ensure_ascii=False, sort_keys=True)
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _reasoning(piece: Thinking) -> JsonObject:
    item: JsonObject = {"type": "reasoning", "summary": []} | (piece.sealed or {})
    texts = split_text(piece.text, item.pop("parts", ()))
    parts = [{"type": piece.source, "text": text} for text in texts if text]
    return item | {"summary" if piece.source == SUMMARY else "content": parts}


def _tool(tool: ToolSpec, profile: ModelProfile) -> JsonObject:
    """Describe a tool. Left out, `strict` would make every optional argument a required one."""
    described = {"name": tool.name, "description": tool.description}
    return {
        "type": "function",
        **described,
        "parameters": object_schema(tool, profile),
        "strict": False,
    }
