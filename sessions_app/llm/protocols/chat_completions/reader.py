"""Replies in the Chat Completions protocol, with the liberties that compatible servers take."""

import json
from typing import Any

from sessions_app.llm.errors import TransientError
from sessions_app.llm.protocols.chat_completions.request import (
    DETAIL_TEXT_KEYS,
    REASONING_DETAILS,
    REASONING_FIELDS,
    SIGNATURE,
    THINKING_PART,
)
from sessions_app.llm.reader import (
    Growing,
    PartialCall,
    ReplyReader,
    grow,
    output_tokens,
    token_count,
)
from sessions_app.messages import Block, Finish, Thinking, Usage
from sessions_app.values import JsonObject

FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
# How OpenRouter, vLLM and DeepSeek end a reply that failed on their side.
FAILED_FINISHES = {"error", "abort", "insufficient_system_resource"}


_TEXT_FIELDS = ("content", "refusal", *REASONING_FIELDS, REASONING_DETAILS)
_READ = {"index", "id", "function", "custom"}
CALL_FIELDS = ("tool_calls", "function_call")


class ChatCompletionsReader(ReplyReader):
    protocol = "openai"
    _reasoning = Growing()

    def __init__(self) -> None:
        super().__init__()
        self._refused = False
        self._reasoning = ""
        self._reasoning_field = ""
        self._details: list[JsonObject] = []
        self._call_at: dict[int | None, PartialCall] = {}
        self._places: dict[PartialCall, int | None] = {}
        # What the console makes nothing of is kept, for `document`.
        self._envelope: JsonObject = {}
        self._choice: JsonObject = {}
        self._message: JsonObject = {}

    def read_event(self, event: JsonObject) -> None:
        for choice in event.get("choices") or []:
            if not choice.get("index"):
                self._read_delta(choice.get("delta") or {})
                self._read_finish(choice.get("finish_reason") or self._choice.get("finish_reason"))
        self._read_envelope(event)

    def read_document(self, document: JsonObject) -> None:
        choice = document["choices"][0]
        message = choice["message"]
        calls = [call | {"index": n} for n, call in enumerate(message.get("tool_calls") or [])]
        self._read_delta(message | {"tool_calls": calls})
        self._read_finish(choice.get("finish_reason") or "stop")
        self._read_envelope(document)
        self._message = {key: value for key, value in message.items() if key not in CALL_FIELDS}
        self._choice = choice | self._choice

    def blocks(self) -> list[Block]:
        def signed(wire: JsonObject) -> JsonObject | None:
            return {SIGNATURE: wire[SIGNATURE]} if wire.get(SIGNATURE) else None

        calls = [Block(kind="call", sealed=signed(call.wire)) for call in self.calls]
        return [Block(kind="text", sealed=signed(self._message)), *calls]

    def document(self) -> JsonObject:
        message: JsonObject = {"role": "assistant", "content": self.text or None}
        if self._reasoning and not isinstance(self._message.get("content"), list):
            message[self._reasoning_field] = self._reasoning
        if self._details:
            message[REASONING_DETAILS] = self._details
        message |= self._message
        for call in self.calls:
            if call.wire.get("type") == "function_call":
                message["function_call"] = {"name": call.name, "arguments": call.arguments}
            else:
                message.setdefault("tool_calls", []).append(_written(call))
        choice = self._choice | {"index": 0, "message": message}
        return self._envelope | {"object": "chat.completion", "choices": [choice]}

    def may_repeat(self, earlier: PartialCall, later: PartialCall) -> bool:
        """A server may say a finished call again in its last chunk, without its id."""
        in_its_place = not later.id and self._places[earlier] == self._places[later]
        return super().may_repeat(earlier, later) or (in_its_place and earlier.name == later.name)

    def thinking(self) -> list[Thinking]:
        pieces = [_detail_piece(detail) for detail in self._details]
        # OpenRouter sends the same words in both forms.
        if self._reasoning and not any(piece.text for piece in pieces):
            pieces.append(Thinking(text=self._reasoning, source=self._reasoning_field))
        return pieces

    def _read_delta(self, delta: JsonObject) -> None:
        self._read_content(delta.get("content"))
        if delta.get("refusal"):
            self._refused = True
            grow(self, "text", self.take(delta["refusal"]))
        # Some versions of vLLM fill both fields alike.
        if field := next((field for field in REASONING_FIELDS if delta.get(field)), None):
            self._reasoning_field = field
            grow(self, "_reasoning", self.take(delta[field]))
        for detail in delta.get(REASONING_DETAILS) or []:
            self._read_detail(detail)
        for fragment in delta.get("tool_calls") or []:
            self._read_call(fragment)
        if older_form := delta.get("function_call"):
            self._read_call({"index": -1, "type": "function_call", "function": older_form})
        for key in delta.keys() - _TEXT_FIELDS - {*CALL_FIELDS}:
            self._message[key] = delta[key] or self._message.get(key)

    def _read_content(self, content: Any) -> None:
        """Read text, or typed parts, among which Mistral sends reasoning."""
        if not isinstance(content, list):
            grow(self, "text", self.take(content))
            return
        for part in content:
            if part.get("type") == "thinking":
                self._reasoning_field = THINKING_PART
                grow(self, "_reasoning", self.take(_text_of(part.get("thinking"))))
            elif part.get("type") == "text":
                grow(self, "text", self.take(part["text"]))

    def _read_detail(self, detail: JsonObject) -> None:
        """Readable details arrive in fragments, the signature last; encrypted ones come whole."""
        key = DETAIL_TEXT_KEYS.get(detail.get("type", ""))
        if key is None:
            self.take(detail)
            self._details.append(detail)
            return
        last = self._details[-1] if self._details else {}
        same_block = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not same_block or (last.get("signature") and detail.get(key)):
            last = {}
            self._details.append(last)
        text = last.get(key, "") + self.take(detail.get(key))
        last.update({name: value for name, value in detail.items() if value not in (None, "")})
        last[key] = text

    def _read_call(self, fragment: JsonObject) -> None:
        function = fragment.get("function") or fragment.get("custom") or {}
        index = fragment.get("index")
        call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        call = self._call_at.get(index)
        if index is None and call_id:
            call = next((known for known in reversed(self.calls) if known.id == call_id), call)
        if call is None or _begins_another(call, call_id, name):
            call = self.start_call()
            self._places[call] = index
        self._call_at[index] = call
        call.id = call.id or self.take(call_id)
        call.name = call.name or self.take(name)
        call.wire |= {key: fragment[key] for key in fragment.keys() - _READ if fragment[key]}
        call.is_known_kind = call.wire.get("type") in (None, "function", "function_call", "custom")
        piece = self.take(function.get("arguments", function.get("input")))
        if piece.startswith("{") and call.arguments == "{}":
            call.arguments = ""  # That only opened the call.
        grow(call, "arguments", piece)

    def _read_finish(self, reason: str | None) -> None:
        if not reason:
            return
        if reason in FAILED_FINISHES:
            raise TransientError(f"The server gave up in mid-reply ({reason}).")
        self._choice["finish_reason"] = reason
        for call in self.calls:
            if call.wire.get("type") == "custom" and self.finish is None:
                call.arguments = json.dumps({"input": call.arguments})
        self.end("refusal" if self._refused else FINISHES.get(reason, self.finish or "stop"))

    def _read_envelope(self, event: JsonObject) -> None:
        self._envelope |= {key: value for key, value in event.items() if value is not None}
        self._read_usage(event.get("usage"))

    def _read_usage(self, usage: JsonObject | None) -> None:
        if not usage:
            return
        details = usage.get("prompt_tokens_details") or {}
        self.usage = Usage(
            input=token_count(usage, "prompt_tokens"),
            output=output_tokens(usage, "prompt_tokens", "completion_tokens"),
            cache_read=token_count(details, "cached_tokens")
            or token_count(usage, "prompt_cache_hit_tokens"),
            cache_write=token_count(details, "cache_write_tokens"),
        )
        self.read_cost(usage)


def _text_of(content: Any) -> Any:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content


def _begins_another(call: PartialCall, call_id: str, name: str) -> bool:
    """Indexes and ids may be missing or repeated, and a name may come with every fragment."""
    if not (name and call.name):
        return False
    has_new_id = bool(call_id and call.id) and call_id != call.id
    return has_new_id or name != call.name or _is_complete(call.arguments)


def _is_complete(arguments: str) -> bool:
    if not arguments.rstrip().endswith("}"):
        return False
    try:
        json.loads(arguments)
    except ValueError:
        return False
    return True


def _written(call: PartialCall) -> JsonObject:
    if call.wire.get("type") == "custom":
        what = {"custom": {"name": call.name, "input": json.loads(call.arguments).get("input")}}
    else:
        what = {"function": {"name": call.name, "arguments": call.arguments}}
    return {"id": call.id, "type": "function"} | call.wire | what


def _detail_piece(detail: JsonObject) -> Thinking:
    """Readable text stays outside the seal, where masking reaches it."""
    sealed = dict(detail)
    text = sealed.pop(DETAIL_TEXT_KEYS.get(detail.get("type", ""), ""), "")
    return Thinking(text=text, source=REASONING_DETAILS, sealed=sealed)
