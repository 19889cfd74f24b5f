"""Requests in the Chat Completions protocol of OpenAI and the servers that imitate it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sessions_app.llm.layout import own_blocks
from sessions_app.llm.turns import (
    alternating,
    legal_turns,
    object_schema,
    own_thinking,
    with_short_call_ids,
)
from sessions_app.messages import Call, Message, ModelProfile, Request, Thinking, ToolSpec
from sessions_app.values import JsonObject

REASONING_FIELDS = ("reasoning_content", "reasoning")
REASONING_DETAILS = "reasoning_details"
THINKING_PART = "thinking_part"
"""The source of reasoning that came as a typed part of `content`, as Mistral sends it."""
SIGNATURE = "extra_content"
"""Where Gemini puts the signature of its reasoning, on a call or on a message."""
PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini takes in its place, for a call that another model made."""
# The key under which each of OpenRouter's kinds of detail holds its readable text.
DETAIL_TEXT_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}
# Sorted, so that the text is the same before and after a trip through the log.
_ARGUMENTS = json.JSONEncoder(ensure_ascii=False, sort_keys=True)


def body(request: Request) -> JsonObject:
    profile = request.profile
    legal = replace(request, messages=legal_turns(request.messages, profile))
    fields: JsonObject = {
        "model": profile.model,
        "messages": wire_messages(legal),
        "stream": True,
    }
    if not profile.omits_stream_options:
        fields["stream_options"] = {"include_usage": True}
    if request.tools:
        fields["tools"] = [_tool(tool, profile) for tool in request.tools]
    # OpenAI refuses a request that has both fields.
    has_limit = profile.extra_body.keys() & {"max_tokens", "max_completion_tokens"}
    if profile.max_output_tokens and not has_limit:
        fields[profile.max_tokens_field] = profile.max_output_tokens
    if profile.sends_cache_control:
        fields["cache_control"] = {"type": "ephemeral"}
    return fields


def wire_messages(request: Request) -> list[JsonObject]:
    """The conversation as it stands, system first. It is bridged only for strict alternation."""
    messages: Iterable[Message] = request.messages
    if request.profile.short_call_ids:
        messages = with_short_call_ids(messages)
    messages = _pictures_after_results(messages)
    if request.profile.strict_alternation:
        messages = alternating(messages)
    system = [{"role": "system", "content": request.system}] if request.system.strip() else []
    return system + [_message(message, request.profile) for message in messages]


def _pictures_after_results(messages: Iterable[Message]) -> Iterator[Message]:
    """A tool message holds only text, so its pictures follow the whole batch as a user's."""
    waiting: list[Message] = []
    for message in messages:
        if waiting and message.role != "tool":
            yield from waiting
            waiting.clear()
        yield message
        if message.role == "tool" and message.pictures:
            caption = f"From the result of {message.call_id}:"
            waiting.append(Message("user", caption, message.pictures))
    yield from waiting


def _message(message: Message, profile: ModelProfile) -> JsonObject:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if message.role == "user":
        return {"role": "user", "content": _user_content(message)}
    # Empty text, not null: some chat templates cannot take null.
    wire: JsonObject = {"role": "assistant", "content": message.text}
    if message.calls:
        wire["tool_calls"] = [_call(call) for call in message.calls]
    if blocks := own_blocks(message, profile):
        for written, block in zip([wire, *wire.get("tool_calls", ())], blocks, strict=False):
            written |= block.sealed or {}
    if message.calls and profile.signs_every_call:
        wire["tool_calls"][0].setdefault(SIGNATURE, PLACEHOLDER_SIGNATURE)
    if message.thinking or profile.send_reasoning == "always":
        wire |= _reasoning(message, profile)
    return wire


def _user_content(message: Message) -> str | list[JsonObject]:
    if not message.pictures:
        return message.text
    parts: list[JsonObject] = [{"type": "text", "text": message.text}] if message.text else []
    for picture in message.pictures:
        url = f"data:{picture.media_type};base64,{picture.base64}"
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return parts


def _call(call: Call) -> JsonObject:
    function = {"name": call.name, "arguments": _ARGUMENTS.encode(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def _reasoning(message: Message, profile: ModelProfile) -> JsonObject:
    """Reasoning goes back in the field that it came in."""
    always = profile.send_reasoning == "always"
    if not (always or message.calls):
        return {}
    fields: JsonObject = {}
    for piece in own_thinking(message, profile, *REASONING_FIELDS):
        fields[piece.source] = fields.get(piece.source, "") + piece.text
    details = own_thinking(message, profile, REASONING_DETAILS)
    # The sequence is checked as a whole, so one piece without its seal spoils all.
    if details and all(piece.sealed for piece in details):
        fields[REASONING_DETAILS] = [_detail(piece) for piece in details]
    if parts := own_thinking(message, profile, THINKING_PART):
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": parts[0].text}]}
        fields["content"] = [thought] + [{"type": "text", "text": message.text}] * bool(
            message.text
        )
    if always and not fields:
        # DeepSeek wants the field even on a turn that had no reasoning.
        fields["reasoning_content"] = ""
    return fields


def _detail(piece: Thinking) -> JsonObject:
    detail = dict(piece.sealed or {})
    if key := DETAIL_TEXT_KEYS.get(detail.get("type", "")):
        detail[key] = piece.text
    return detail


def _tool(tool: ToolSpec, profile: ModelProfile) -> JsonObject:
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": object_schema(tool, profile),
    }
    return {"type": "function", "function": function}
