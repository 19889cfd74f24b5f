"""The history in a client's Messages request. Its `system` counts as the first message."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sessions_app.errors import Invalid
from sessions_app.llm.history import HistoryFormat, listed
from sessions_app.llm.protocols.anthropic import parse
from sessions_app.llm.protocols.anthropic.reader import AnthropicReader, is_call
from sessions_app.llm.protocols.chat_completions import parse as chat
from sessions_app.llm.writer import WAITING
from sessions_app.log.registry import Payload
from sessions_app.values import JsonObject


class AnthropicHistory(HistoryFormat):
    def split(self, body: JsonObject) -> tuple[list[Any], JsonObject]:
        messages, rest = listed(body, "messages")
        if _is_prompt(messages[0]):
            raise Invalid("The first message has no `content`.")
        system = [{"role": "system", "system": rest.pop("system")}] if rest.get("system") else []
        return system + [_without_waiting(message) for message in messages], rest

    def join(self, messages: Sequence[JsonObject], parameters: JsonObject) -> JsonObject:
        if messages and _is_prompt(messages[0]):
            return parameters | {"system": messages[0]["system"], "messages": list(messages[1:])}
        return parameters | {"messages": list(messages)}

    def payloads_of(self, message: Any) -> list[Payload]:
        match message:
            case {"role": "assistant", "content": list()}:
                return chat.read_reply(AnthropicReader(), message)
            case {"content": [_, *_]}:
                return parse.payloads_of(message)
            case {"system": system}:
                return chat.payloads_of({"role": "system", "content": system})
        return chat.payloads_of(message)

    def message_of(self, reply: JsonObject) -> JsonObject:
        # The provider refuses a blank text block, even one of its own.
        content = [b for b in reply["content"] if b["type"] != "text" or b["text"].strip()]
        return {"role": "assistant", "content": content}

    def answered(self, message: JsonObject, refusals: Sequence[str]) -> list[JsonObject]:
        calls = zip(filter(is_call, message["content"]), refusals, strict=True)
        results, unknown = [], []
        for call, text in calls:
            if call["type"] == "tool_use":
                result = {"type": "tool_result", "tool_use_id": call["id"], "is_error": True}
                results.append(result | {"content": text})
            else:
                unknown.append({"type": "text", "text": text})
        return [message, {"role": "user", "content": results + unknown}]

    def user_of(self, parameters: JsonObject) -> Any:
        """Claude Code puts a device and a session there, as JSON, which names no end user."""
        metadata = parameters.get("metadata")
        user = metadata.get("user_id") if isinstance(metadata, dict) else None
        with suppress(TypeError, ValueError, RecursionError):
            if isinstance(json.loads(user or ""), dict):
                return None
        return user


def _is_prompt(message: Any) -> bool:
    return isinstance(message, dict) and "system" in message and "content" not in message


def _without_waiting(message: Any) -> Any:
    """Take out what the gateway added to a reply, which a client may have joined to its text."""
    match message:
        case {"role": "assistant", "content": str(text)} if WAITING in text:
            return message | {"content": text.replace(WAITING, "")}
        case {"role": "assistant", "content": list(blocks)} if any(map(_has_waiting, blocks)):
            cleared = (
                block | {"text": block["text"].replace(WAITING, "")}
                if _has_waiting(block)
                else block
                for block in blocks
                if not (_has_waiting(block) and block["text"].strip() == WAITING)
            )
            return message | {"content": list(cleared) or blocks}
    return message


def _has_waiting(block: Any) -> bool:
    return (
        isinstance(block, dict) and isinstance(block.get("text"), str) and WAITING in block["text"]
    )
