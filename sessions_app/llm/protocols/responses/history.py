"""The history in a client's Responses request. The items of one reply count as one message."""

from collections.abc import Sequence
from typing import Any

from sessions_app.errors import Invalid
from sessions_app.llm.history import HistoryFormat, listed
from sessions_app.llm.protocols.responses import items, parse
from sessions_app.log.registry import Payload
from sessions_app.values import JsonObject

_PLAIN_RESULTS = ("function_call", "custom_tool_call")


class ResponsesHistory(HistoryFormat):
    def split(self, body: JsonObject) -> tuple[list[Any], JsonObject]:
        if isinstance(text := body.get("input"), str):
            messages = [{"role": "user", "input": text}]
            rest = {key: value for key, value in body.items() if key != "input"}
        else:
            given, rest = listed(body, "input")
            messages = _grouped(given)
        if rest.get("instructions"):
            messages.insert(0, {"role": "system", "instructions": rest.pop("instructions")})
        return messages, rest

    def join(self, messages: Sequence[JsonObject], parameters: JsonObject) -> JsonObject:
        if messages and "instructions" in messages[0]:
            parameters = parameters | {"instructions": messages[0]["instructions"]}
            messages = messages[1:]
        if len(messages) == 1 and "input" in messages[0]:
            return parameters | {"input": messages[0]["input"]}
        return parameters | {"input": [item for message in messages for item in _items(message)]}

    def payloads_of(self, message: Any) -> list[Payload]:
        given = _items(message)
        return parse.payloads_of(given if message["role"] == "assistant" else given[0])

    def message_of(self, reply: JsonObject) -> JsonObject:
        return {"role": "assistant", "items": reply["output"]}

    def answered(self, message: JsonObject, refusals: Sequence[str]) -> list[JsonObject]:
        """A call whose result has a form of its own is left out, and refused in a user message."""
        calls = list(filter(items.is_call, message["items"]))
        results, others = [], []
        for call, text in zip(calls, refusals, strict=True):
            if call["type"] in _PLAIN_RESULTS:
                result = {"type": f"{call['type']}_output", "call_id": call["call_id"]}
                results.append(result | {"output": text})
            else:
                others.append({"role": "user", "content": f"{items.name_of(call)}: {text}"})
        kept = [i for i in message["items"] if i not in calls or i["type"] in _PLAIN_RESULTS]
        while kept and items.kind_of(kept[-1]) == "reasoning":
            kept.pop()
        return [message | {"items": kept}, {"role": "tool", "items": results + others}]

    def tools_in(self, messages: Sequence[JsonObject], parameters: JsonObject) -> Any:
        """Codex offers some tools, or all, in an item of its input."""
        held = [item for message in messages for item in message.get("items", ())]
        more = (item for item in held if item.get("type") == "additional_tools")
        lists = [each for holder in (parameters, *more) if (each := holder.get("tools"))]
        if not all(isinstance(each, list) for each in lists):
            raise Invalid("`tools` is a list of objects.")
        return [tool for each in lists for tool in each]

    def continues(self, parameters: JsonObject) -> str:
        named = parameters.get("previous_response_id") or parameters.get("conversation") or ""
        return str(named.get("id") if isinstance(named, dict) else named)

    def ids_of(self, reply_id: str, parameters: JsonObject) -> list[str]:
        if self.keeps_every_reply(parameters):
            return [self.continues(parameters)]
        return [reply_id] if reply_id and parameters.get("store") is not False else []

    def continuing(self, parameters: JsonObject, reply_id: str) -> JsonObject:
        rest = {key: value for key, value in parameters.items() if key != "previous_response_id"}
        is_named = reply_id and not self.keeps_every_reply(parameters)
        return rest | {"previous_response_id": reply_id} if is_named else rest

    def keeps_every_reply(self, parameters: JsonObject) -> bool:
        return bool(parameters.get("conversation"))


def _grouped(given: list[Any]) -> list[JsonObject]:
    messages: list[JsonObject] = []
    before = None
    for item in given:
        if not isinstance(item, dict):
            raise Invalid("Each item of `input` must be an object.")
        if (role := parse.role_of(item)) == before == "assistant":
            messages[-1]["items"].append(item)
        else:
            messages.append({"role": role, "items": [item]})
        before = role
    return messages


def _items(message: JsonObject) -> list[JsonObject]:
    if "items" in message:
        return list(message["items"])
    text = message.get("instructions", message.get("input"))
    return [message if text is None else {"role": message["role"], "content": text}]
