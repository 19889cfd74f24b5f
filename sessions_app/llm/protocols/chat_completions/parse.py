"""One Chat Completions message as payloads. Pure: nothing is stored, and no address is fetched."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from sessions_app.errors import Invalid, ModelError, explain
from sessions_app.llm.protocols.chat_completions.request import (
    DETAIL_TEXT_KEYS,
    REASONING_DETAILS,
    REASONING_FIELDS,
)
from sessions_app.llm.reader import ReplyReader
from sessions_app.llm.replies import propose_call
from sessions_app.log.payloads import (
    AssistantMsg,
    Image,
    Instructions,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.payloads.conversation import MAX_IMAGES
from sessions_app.log.registry import Payload
from sessions_app.messages import ProposedCall, Reply, Thinking, ToolSpec
from sessions_app.values import JsonObject, well_formed

MAX_ID_CHARS = 400
NOT_KEPT = "was not kept]"
"""Ends the note that stands in the text for a part which the log has no place for."""


def payloads_of(message: Any) -> list[Payload]:
    """What the message says, in the order of a log. Raises `Invalid` if it is not a message.

    A system or developer message becomes `Instructions`. Calls and results carry the ids that
    the message gave them, which may be empty or reused: `CallIds` makes those unique.
    """
    if not isinstance(message, dict):
        raise Invalid("A message is an object with a `role`")
    content = _content_of(message.get("content"))
    role = message.get("role")
    match role.strip().lower() if isinstance(role, str) else role:
        case "system" | "developer":
            return [Instructions(text=content.text_alone())]
        case "user":
            return [UserMsg(text=content.text, images=tuple(content.images))]
        case "assistant":
            return _reply(message, content)
        case "tool" | "function":
            call_id = _identifier(message.get("tool_call_id"), "tool_call_id")
            result = ToolResult(call_id=call_id, text=content.text)
            # A result holds only text, so its images follow it as a user's.
            shown = [UserMsg(text="", images=tuple(content.images))] if content.images else []
            return [result, *shown]
        case None:
            raise Invalid("A message needs a `role`")
        case _:
            roles = "system, developer, user, assistant, tool, function"
            raise Invalid(f"The role {str(role)[:40]!r} is not one of {roles}")


def read_reply(reader: ReplyReader, document: JsonObject) -> list[Payload]:
    """Parse an earlier reply that a client sends back, just as it was read when it arrived."""
    try:
        reader.read_document(document)
        return payloads_of_reply(reader.reply(""))
    except (ModelError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Invalid(f"This is not a reply that can be read ({error})") from None


def payloads_of_reply(reply: Reply) -> list[Payload]:
    """Return a reply's events. The calls keep the provider's ids, which their results name."""
    said = AssistantMsg(text=reply.text, thinking=reply.thinking, layout=reply.layout)
    calls = [_logged(call) for call in reply.calls]
    return [said, *calls] if said.text or said.thinking or said.layout or not calls else [*calls]


def tools_of(request: JsonObject) -> tuple[ToolSpec, ...]:
    """The functions that a request offers, in `tools` or the older `functions`."""
    specs = []
    offered = _objects(request.get("tools") or request.get("functions"), "tools")
    for tool in (tool for each in offered for tool in _members_of(each)):
        function = tool.get("function") or tool.get("custom") or tool
        if not isinstance(function, dict):
            raise Invalid("A tool's `function` is an object")
        given = {
            "name": function.get("name") or tool.get("type"),
            "description": function.get("description"),
            "parameters": function.get("parameters") or function.get("input_schema"),
        }
        try:
            specs.append(ToolSpec(**{key: value for key, value in given.items() if value}))
        except ValidationError as error:
            raise Invalid(explain(error.errors(), f"tools[{len(specs)}]")) from error
    return tuple(specs)


def _members_of(tool: JsonObject) -> list[JsonObject]:
    return _objects(tool.get("tools"), "tools") if tool.get("type") == "namespace" else [tool]


class CallIds:
    """Gives each call of one conversation an id of its own, and each result the id of its call."""

    def __init__(self, prefix: str = "call") -> None:
        self._prefix = prefix
        self._count = 0
        self._awaited: dict[str, list[str]] = {}

    def pair(self, payloads: Sequence[Payload]) -> list[Payload]:
        """Takes the payloads of one message. A result answers the latest reply to use its id."""
        for payload in payloads:
            if isinstance(payload, ToolCall):
                self._awaited.pop(payload.call_id, None)
        return [self._renamed(payload) for payload in payloads]

    def _renamed(self, payload: Payload) -> Payload:
        if isinstance(payload, ToolCall):
            self._count += 1
            own = f"{self._prefix}_{self._count}"
            self._awaited.setdefault(payload.call_id, []).append(own)
        elif isinstance(payload, ToolResult) and payload.call_id in self._awaited:
            own, *others = self._awaited.pop(payload.call_id)
            if others:
                self._awaited[payload.call_id] = others
        else:
            return payload
        return payload.model_copy(update={"call_id": own})


@dataclass
class _Content:
    texts: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    def text_alone(self) -> str:
        return "\n".join(self.texts + [f"[An image {NOT_KEPT}"] * len(self.images))

    def add(self, part: Any) -> None:
        match part:
            case str(text) | {"text": str(text)} | {"refusal": str(text)}:
                self.texts.append(text)
            case {"image_url": {"url": str(url)} | str(url)}:
                self._add_image(url)
            case {"type": "input_audio" | "file" | "document" as kind}:
                self.texts.append(f"[An attachment ({kind}) {NOT_KEPT}")
            case _:
                self.texts.append(_as_text(part))

    def _add_image(self, url: str) -> None:
        if not url.startswith("data:"):
            self.texts.append(f"[Image: {url}]")
        elif len(self.images) < MAX_IMAGES and (image := Image.from_base64(url.partition(",")[2])):
            self.images.append(image)
        else:
            self.texts.append(f"[An unreadable, oversized or surplus image {NOT_KEPT}")


def _content_of(given: Any) -> _Content:
    content = _Content()
    if isinstance(given, list):
        for part in given:
            content.add(part)
    elif given is not None:
        content.texts.append(_as_text(given))
    return content


def _reply(message: JsonObject, content: _Content) -> list[Payload]:
    if refusal := message.get("refusal"):
        content.texts.append(_as_text(refusal))
    proposed = _objects(message.get("tool_calls"), "tool_calls")
    if legacy := message.get("function_call"):
        proposed = [*proposed, {"function": legacy}]
    calls = [_call(call) for call in proposed]
    said = AssistantMsg(text=content.text_alone(), thinking=_reasoning(message))
    return [said, *calls] if said.text or said.thinking or not calls else [*calls]


def _call(given: JsonObject) -> ToolCall:
    function = given.get("function") or given.get("custom") or given
    if not isinstance(function, dict):
        raise Invalid("A call's `function` is an object with `name` and `arguments`")
    arguments = function.get("arguments", function.get("input"))
    if "custom" in given:
        arguments = {"input": arguments}
    call = propose_call(
        _identifier(given.get("id"), "id"),
        _identifier(function.get("name"), "name"),
        "" if arguments is None else _as_text(arguments),
        cut_off=False,
    )
    return _logged(call)


def _logged(call: ProposedCall) -> ToolCall:
    return ToolCall(
        call_id=call.provider_id[:MAX_ID_CHARS],
        name=call.name[:MAX_ID_CHARS],
        arguments=call.arguments,
        provider_id=call.provider_id,
        problem=call.problem,
        raw_arguments=call.raw_arguments if call.problem else "",
    )


def _reasoning(message: JsonObject) -> tuple[Thinking, ...]:
    """The words alone. A signature is valid only for the request that it was made in."""
    for source in REASONING_FIELDS:
        if words := message.get(source):
            return (Thinking(text=_as_text(words), source=source),)
    details = _objects(message.get(REASONING_DETAILS), REASONING_DETAILS)
    pieces = (detail.get(key) for detail in details for key in DETAIL_TEXT_KEYS.values())
    return tuple(Thinking(text=_as_text(text), source=REASONING_DETAILS) for text in pieces if text)


def _objects(given: Any, name: str) -> list[JsonObject]:
    if not given:
        return []
    if not isinstance(given, list) or not all(isinstance(item, dict) for item in given):
        raise Invalid(f"`{name}` is a list of objects")
    return given


def _identifier(given: Any, name: str) -> str:
    text = "" if given is None else well_formed(_as_text(given))
    if len(text) > MAX_ID_CHARS:
        raise Invalid(f"`{name}` may hold at most {MAX_ID_CHARS} characters")
    return text


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
