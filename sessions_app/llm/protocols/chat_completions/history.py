"""The history in a client's Chat Completions request."""

from collections.abc import Sequence
from typing import Any

from sessions_app.llm.history import HistoryFormat, listed
from sessions_app.llm.protocols.chat_completions import parse
from sessions_app.log.registry import Payload
from sessions_app.values import JsonObject


class ChatCompletionsHistory(HistoryFormat):
    def split(self, body: JsonObject) -> tuple[list[Any], JsonObject]:
        return listed(body, "messages")

    def join(self, messages: Sequence[JsonObject], parameters: JsonObject) -> JsonObject:
        return parameters | {"messages": list(messages)}

    def payloads_of(self, message: Any) -> list[Payload]:
        return parse.payloads_of(message)

    def message_of(self, reply: JsonObject) -> JsonObject:
        message = reply["choices"][0]["message"]
        # Some servers refuse the empty fields that others answer with.
        given = {key: value for key, value in message.items() if value}
        return {"role": "assistant", "content": ""} | given

    def answered(self, message: JsonObject, refusals: Sequence[str]) -> list[JsonObject]:
        calls = message.get("tool_calls", ())
        results = [{"role": "tool", "tool_call_id": call["id"]} for call in calls]
        if older_form := message.get("function_call"):
            results.append({"role": "function", "name": older_form["name"]})
        pairs = zip(results, refusals, strict=True)
        return [message, *(result | {"content": text} for result, text in pairs)]

    def asking_for_usage(self, parameters: JsonObject) -> JsonObject:
        options = parameters.get("stream_options") or {}
        if not isinstance(options, dict):
            return parameters
        return parameters | {"stream_options": options | {"include_usage": True}}
