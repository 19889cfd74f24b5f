"""One message of Anthropic's Messages API as payloads."""

from typing import Any

from sessions_app.llm.protocols.chat_completions import parse
from sessions_app.log.payloads import AssistantMsg, ToolResult
from sessions_app.log.registry import Payload
from sessions_app.messages import Thinking
from sessions_app.values import JsonObject

_OWN_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image")


def is_anthropic(message: Any) -> bool:
    """A message of text alone reads the same in both protocols."""
    content = message.get("content") if isinstance(message, dict) else None
    return isinstance(content, list) and any(_kind(block) in _OWN_BLOCKS for block in content)


def payloads_of(message: JsonObject) -> list[Payload]:
    """Read a message as one of Chat Completions is read, with the results first."""
    results: list[Payload] = []
    calls, thinking, parts = [], [], []
    for block in message["content"]:
        match _kind(block):
            case "tool_use":
                calls.append(block)
            case "thinking":
                thinking.append(Thinking(text=str(block.get("thinking") or ""), source="thinking"))
            case "redacted_thinking":
                note = f"[Encrypted reasoning {parse.NOT_KEPT}"
                thinking.append(Thinking(text=note, source="thinking"))
            case "tool_result":
                results += _result(block)
            case _:
                parts.append(_part(block))

    rest = parse.payloads_of({"role": message.get("role"), "content": parts, "tool_calls": calls})
    if thinking:
        text = rest.pop(0).content() if isinstance(rest[0], AssistantMsg) else ""
        rest.insert(0, AssistantMsg(text=text, thinking=tuple(thinking)))
    results.sort(key=lambda payload: not isinstance(payload, ToolResult))
    return results + (rest if parts or calls or thinking else [])


def _result(block: JsonObject) -> list[Payload]:
    content = block.get("content")
    if isinstance(content, list):
        content = [_part(part) for part in content]
    result, *images = parse.payloads_of(
        {"role": "tool", "tool_call_id": block.get("tool_use_id"), "content": content}
    )
    return [result.model_copy(update={"is_error": block.get("is_error") is True}), *images]


def _part(block: Any) -> Any:
    """The block as a content part of Chat Completions."""
    match block:
        case {"type": "image", "source": {"data": str(data)}}:
            return {"image_url": f"data:;base64,{data}"}
        case {"type": "image", "source": {"url": str(url)}}:
            return {"image_url": url}
        case {"type": "document", "source": {"type": "text", "data": str(text)}}:
            return text
    return block


def _kind(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None
