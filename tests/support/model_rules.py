"""The rules that real providers enforce on a request. Each checker lists what a body breaks."""

import json
import re
from itertools import pairwise, takewhile

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
REASONING_MODEL = re.compile(r"o\d|gpt-5")


def openai_violations(body):
    messages = body.get("messages") or []
    roles = [message.get("role") for message in messages]
    found = list(_shared_violations(body, roles))
    if "system" in roles[1:]:
        found.append("a system message is not first")
    if "max_tokens" in body and REASONING_MODEL.match(body.get("model", "")):
        found.append("a reasoning model takes max_completion_tokens, not max_tokens")
    found += _name_violations([tool["function"]["name"] for tool in body.get("tools") or []])

    used, waiting = set(), set()
    for position, message in enumerate(messages):
        problems = list(_openai_message_violations(message))
        if message.get("role") == "tool":
            if message.get("tool_call_id") not in waiting:
                problems.append("a result answers no open call")
            waiting.discard(message.get("tool_call_id"))
        elif waiting:
            problems.append(f"calls {sorted(waiting)} have no result")
            waiting.clear()
        for call in message.get("tool_calls") or []:
            if call["id"] in used:
                problems.append(f"call id {call['id']!r} is used twice")
            used.add(call["id"])
            waiting.add(call["id"])
        found += [f"messages.{position}: {problem}" for problem in problems]
    if waiting:
        found.append(f"calls {sorted(waiting)} have no result")
    return found


def anthropic_violations(body):
    messages = body.get("messages") or []
    roles = [message.get("role") for message in messages]
    found = list(_shared_violations(body, roles))
    if not isinstance(body.get("max_tokens"), int) or body["max_tokens"] < 1:
        found.append("max_tokens is required")
    if isinstance(body.get("system"), str) and not body["system"].strip():
        found.append("system is blank")
    if roles[:1] != ["user"] or [role for role in roles if role != "system"][-1:] != ["user"]:
        found.append("messages must begin and end with a user turn")
    tools = body.get("tools") or []
    found += _name_violations([tool["name"] for tool in tools])
    if any(tool.get("input_schema", {}).get("type") != "object" for tool in tools):
        found.append("an input_schema is not of type object")

    used, waiting = [], []
    for position, message in enumerate(messages):
        blocks = _blocks(message.get("content"))
        problems = list(_anthropic_message_violations(message.get("role"), blocks))
        results = [block["tool_use_id"] for block in blocks if _is_result(block)]
        if sorted(results) != sorted(waiting):
            problems.append(f"holds results for {results}, but the open calls are {waiting}")
        if len(list(takewhile(_is_result, blocks))) != len(results):
            problems.append("results must come first")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        used += waiting
        found += [f"messages.{position}: {problem}" for problem in problems]
    if len(set(used)) != len(used):
        found.append("tool_use ids must be unique")
    if used and not tools:
        found.append("a request with tool_use blocks must define tools")
    return found


def responses_violations(body):
    given = body.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    # The server has the start of a conversation that is continued by an id.
    is_continued = bool(body.get("previous_response_id") or body.get("conversation"))
    found = list(_shared_violations(body, [i.get("role") for i in items] + ["user"] * is_continued))
    found += [f"{key} is not a parameter" for key in ("messages", "max_tokens") if key in body]
    functions = [tool for tool in body.get("tools") or [] if tool["type"] == "function"]
    found += _name_violations([tool["name"] for tool in functions])

    used, waiting = set(), set()
    for position, (item, following) in enumerate(pairwise([*items, {}])):
        problems = list(_item_violations(item, following, body))
        if item.get("type", "").endswith("_call_output"):
            if item["call_id"] not in waiting and not is_continued:
                problems.append("a result answers no open call")
            waiting.discard(item["call_id"])
        elif "call_id" in item:
            if item["call_id"] in used:
                problems.append(f"call id {item['call_id']!r} is used twice")
            used.add(item["call_id"])
            waiting.add(item["call_id"])
        found += [f"input.{position}: {problem}" for problem in problems]
    return found + [f"calls {sorted(waiting)} have no result"] * bool(waiting)


def _item_violations(item, following, body):
    match item.get("type", "message"):
        case "message":
            allowed = {"output_text", "refusal"} if item["role"] == "assistant" else None
            if not item.get("content"):
                yield "content is empty"
            for part in item["content"] if isinstance(item.get("content"), list) else ():
                if part["type"] not in (allowed or {"input_text", "input_image", "input_file"}):
                    yield f"role {item['role']!r} cannot hold {part['type']}"
        case "function_call":
            yield from _name_violations([item["name"]])
            if not 0 < len(item["call_id"]) <= 64:
                yield "a call id must have 1 to 64 characters"
        case "reasoning":
            if body.get("store") is False and not item.get("encrypted_content"):
                yield "a reasoning item was not stored, and has no encrypted content"
            if following.get("role", "assistant") != "assistant" or not following:
                yield "a reasoning item lacks the item that must follow it"


def alternation_violations(body):
    """What a chat template that demands strict alternation refuses, in Chat Completions form."""
    roles = [message["role"] for message in body["messages"] if message["role"] != "system"]
    legal = {
        ("start", "user"),
        ("user", "assistant"),
        ("assistant", "user"),
        ("assistant", "tool"),
        ("tool", "tool"),
        ("tool", "assistant"),
    }
    pairs = pairwise(["start", *roles])
    return [f"{after} follows {before}" for before, after in pairs if (before, after) not in legal]


def offered_tools(body):
    """A request's tools in any protocol. Codex puts them in its input, and in namespaces."""
    items = body["input"] if isinstance(body.get("input"), list) else []
    listed = [tool for holder in (body, *items) for tool in holder.get("tools") or ()]
    return [tool.get("function", tool) for each in listed for tool in each.get("tools", [each])]


def _shared_violations(body, roles):
    if not body.get("model"):
        yield "model is required"
    if "user" not in roles:
        yield "there is no user message"
    if body.get("tools") == [] and "input" not in body:  # The Agents SDK sends that to Responses.
        yield "tools is an empty list"
    if "tool_choice" in body and not offered_tools(body):
        yield "tool_choice needs tools"
    try:
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        yield "the body holds half a surrogate pair or a number that JSON lacks"


def _name_violations(names):
    found = [f"tool name {name!r} is illegal" for name in names if not NAME.fullmatch(name)]
    if len(set(names)) != len(names):
        found.append("tool names must be unique")
    return found


def _openai_message_violations(message):
    role, content = message.get("role"), message.get("content")
    if role not in {"system", "user", "assistant", "tool"}:
        yield f"role {role!r} is unknown"
    if message.get("tool_calls") == []:
        yield "tool_calls is an empty list"
    if not content and not message.get("tool_calls"):
        yield "content is empty"
    if role != "user" and any(part["type"] != "text" for part in _blocks(content)):
        yield "only a user message may hold a picture"
    for call in message.get("tool_calls") or []:
        if not 0 < len(call["id"]) <= 40:
            yield "a call id must have 1 to 40 characters"
        yield from _name_violations([call["function"]["name"]])
        if not _is_json_object(call["function"]["arguments"]):
            yield "arguments are not a JSON object in a string"


def _anthropic_message_violations(role, blocks):
    allowed = {
        "user": {"text", "image", "tool_result"},
        "assistant": {"text", "tool_use", "thinking", "redacted_thinking"},
        "system": {"text"},
    }
    if not blocks:
        yield "content is empty"
    for block in blocks:
        if block["type"] not in allowed.get(role, ()):
            yield f"role {role!r} cannot hold a {block['type']} block"
        yield from _block_violations(block)
    if blocks and blocks[-1]["type"] in {"thinking", "redacted_thinking"}:
        yield "the last block cannot be thinking"


def _block_violations(block):
    match block["type"]:
        case "text" if not block["text"].strip():
            yield "a text block is blank"
        case "thinking" if not block.get("signature"):
            yield "a thinking block has no signature"
        case "redacted_thinking" if not block.get("data"):
            yield "a redacted thinking block has no data"
        case "image" if not re.fullmatch(
            "image/(png|jpeg|gif|webp)", block["source"]["media_type"]
        ):
            yield "a picture's media type is not supported"
        case "tool_use":
            yield from _name_violations([block["name"]])
            if not NAME.fullmatch(block["id"]):
                yield f"tool_use id {block['id']!r} is illegal"
            if not isinstance(block["input"], dict):
                yield "input is not an object"
        case "tool_result":
            if block.get("is_error") and not block.get("content"):
                yield "an error result is empty"
            for inner in _blocks(block.get("content")):
                yield from _block_violations(inner)


def _blocks(content):
    if content and isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content or []


def _is_result(block):
    return block["type"] == "tool_result"


def _is_json_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False
