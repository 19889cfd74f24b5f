"""A conversation of `conversations.json`, in ChatGPT's export of an account."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from sessions_app.log.payloads import Observation
from sessions_app.log.registry import Payload
from sessions_app.transfer.formats import chat
from sessions_app.transfer.formats.transcript import (
    ATTACHMENT,
    BOOKKEEPING,
    OFF_BRANCH,
    Content,
    Message,
    Reading,
    Transcript,
    expecting,
    picked,
    time_of,
)
from sessions_app.transfer.json_file import JsonValue
from sessions_app.values import JsonObject

_WORDS = ("text", "result", "user_profile", "user_instructions", "model_set_context")
_WORDLESS = ("reasoning_recap", "model_editable_context", "tether_browsing_display")


def is_document(fields: JsonObject) -> bool:
    return isinstance(fields.get("mapping"), dict) and bool(picked(fields, "current_node", "title"))


def read(record: JsonValue, reading: Reading) -> Iterator[Transcript]:
    line, fields = record
    with expecting(line, "A conversation"):
        branch = _live_branch(fields)
        said = sum(bool(node.get("message")) for node in fields["mapping"].values())
    if said > len(branch):
        reading.notes[OFF_BRANCH] += said - len(branch)
    own_id = fields.get("conversation_id") or fields.get("id")
    identity = str(own_id) if own_id else Content({}, branch)
    messages = _messages(line, branch, reading.notes)
    yield Transcript(line, "chatgpt", identity, messages, title=str(fields.get("title") or ""))


def _live_branch(fields: JsonObject) -> list[tuple[str, JsonObject]]:
    """Return the messages that lead to the current node. Edits and retries leave others."""
    nodes, branch = dict(fields["mapping"]), []
    key = fields.get("current_node")
    key = key if key in nodes else next(reversed(nodes), None)
    while node := nodes.pop(key, None):
        if node.get("message"):
            branch.append((str(key), node["message"]))
        key = node.get("parent")
    return branch[::-1]


def _messages(
    line: int, branch: list[tuple[str, JsonObject]], notes: Counter[str]
) -> Iterator[Message]:
    open_call = ""
    for key, message in branch:
        with expecting(line, "A message"):
            if payloads := _payloads(key, message, open_call, notes):
                open_call = getattr(payloads[-1], "provider_id", "")
                yield Message(line, payloads, time_of(message, ["create_time"]), key)
            else:
                notes[BOOKKEEPING] += 1


def _payloads(key: str, message: JsonObject, open_call: str, notes: Counter[str]) -> list[Payload]:
    role, content = message["author"]["role"], message.get("content") or {}
    kind, about = content.get("content_type"), message.get("metadata") or {}
    if kind == "thoughts":
        thought = "\n\n".join(each.get("content") or "" for each in content["thoughts"])
        return chat.payloads_of({"role": role, "reasoning": thought}, notes) if thought else []
    parts = _parts(content) + [ATTACHMENT] * len(_files(about))
    if role == "tool" and (parts or open_call):
        status = str((about.get("aggregate_result") or {}).get("status"))
        is_error = kind == "system_error" or status.startswith("failed")
        result = {"role": role, "tool_call_id": open_call, "content": parts, "is_error": is_error}
        answer, *images = chat.payloads_of(result, notes)
        if not open_call:
            source = str(message["author"].get("name") or "")[:200]
            answer = Observation(text=answer.content(), source=source, is_error=is_error)
        return [answer, *images]
    if not parts:
        return []
    if role == "assistant" and message.get("recipient") not in (None, "all"):
        text = "\n".join(each if isinstance(each, str) else json.dumps(each) for each in parts)
        arguments = given if isinstance(given := chat.decoded(text), dict) else {"input": text}
        call = {"id": key, "name": message["recipient"], "arguments": arguments}
        return chat.payloads_of({"role": role, "tool_calls": [call]}, notes)
    role = "system" if kind == "user_editable_context" else role
    return chat.payloads_of({"role": role, "content": parts}, notes)


def _parts(content: JsonObject) -> list[Any]:
    if "parts" in content:
        return [ATTACHMENT if _is_an_asset(p) else p for p in content["parts"] or () if p]
    words = list(picked(content, *_WORDS).values())
    is_known = words or content.get("content_type") in _WORDLESS or content.keys() & set(_WORDS)
    return words if is_known or not content else [content]


def _is_an_asset(part: Any) -> bool:
    return isinstance(part, dict) and str(part.get("content_type")).endswith("asset_pointer")


def _files(about: JsonObject) -> list[JsonObject]:
    """Return the uploads, apart from the images, which are among the parts too."""
    uploads = about.get("attachments") or ()
    return [each for each in uploads if not str(each.get("mime_type")).startswith("image/")]
