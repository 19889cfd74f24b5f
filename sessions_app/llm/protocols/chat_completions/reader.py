"""Replies in the Chat Completions protocol, with the liberties that compatible servers take."""

import json
from typing import Any

from sessions_app.llm.errors import TransientError
from sessions_app.llm.protocols.chat_completions.request import (
    DETAIL_TEXT_KEYS,
    REASONING_DETAILS,
    REASONING_FIELDS,
)
from sessions_app.llm.reader import PartialCall, ReplyReader, token_count
from sessions_app.messages import Finish, Thinking, Usage
from sessions_app.values import JsonObject

FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
# How OpenRouter, vLLM and DeepSeek end a reply that failed on their side.
FAILED_FINISHES = {"error", "abort", "insufficient_system_resource"}


class ChatCompletionsReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._refused = False
        self._reasoning = ""
        self._reasoning_field = ""
        self._details: list[JsonObject] = []
        self._call_at: dict[int | None, PartialCall] = {}
        self._repeats: list[tuple[PartialCall, PartialCall]] = []

    def read_event(self, event: JsonObject) -> None:
        for choice in event.get("choices") or []:
            if not choice.get("index"):
                self._read_delta(choice.get("delta") or {})
                self._read_finish(choice.get("finish_reason"))
        self._read_usage(event.get("usage"))

    def read_document(self, document: JsonObject) -> None:
        choice = document["choices"][0]
        message = choice["message"]
        calls = [call | {"index": n} for n, call in enumerate(message.get("tool_calls") or [])]
        self._read_delta(message | {"tool_calls": calls})
        self._read_finish(choice.get("finish_reason") or "stop")
        self._read_usage(document.get("usage"))

    def thinking(self) -> list[Thinking]:
        pieces = [_detail_piece(detail) for detail in self._details]
        # OpenRouter sends the same words in both forms.
        if self._reasoning and not any(piece.text for piece in pieces):
            pieces.append(Thinking(text=self._reasoning, source=self._reasoning_field))
        return pieces

    def _read_delta(self, delta: JsonObject) -> None:
        self.text += self.take(_text_of(delta.get("content")))
        if delta.get("refusal"):
            self._refused = True
            self.text += self.take(delta["refusal"])
        # Some versions of vLLM fill both fields alike.
        if field := next((field for field in REASONING_FIELDS if delta.get(field)), None):
            self._reasoning_field = field
            self._reasoning += self.take(delta[field])
        for detail in delta.get(REASONING_DETAILS) or []:
            self._read_detail(detail)
        for fragment in delta.get("tool_calls") or []:
            self._read_call(fragment)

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
        function = fragment.get("function") or {}
        index = fragment.get("index")
        call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        call = self._call_at.get(index)
        if index is None and call_id:
            call = next((known for known in reversed(self.calls) if known.id == call_id), call)
        if call is None or _begins_another(call, call_id, name):
            earlier, call = call, self.start_call()
            if earlier:
                self._repeats.append((earlier, call))
        self._call_at[index] = call
        call.id = call.id or self.take(call_id)
        call.name = call.name or self.take(name)
        call.arguments += self.take(function.get("arguments"))

    def _read_finish(self, reason: str | None) -> None:
        if not reason:
            return
        if reason in FAILED_FINISHES:
            raise TransientError(f"The server gave up in mid-reply ({reason}).")
        self.finish = "refusal" if self._refused else FINISHES.get(reason, self.finish or "stop")
        # A server may say a finished call again in its last chunk. It must not run twice.
        echoes = {id(later) for earlier, later in self._repeats if _echoes(earlier, later)}
        self.calls = [call for call in self.calls if id(call) not in echoes]

    def _read_usage(self, usage: JsonObject | None) -> None:
        if not usage:
            return
        details = usage.get("prompt_tokens_details") or {}
        self.usage = Usage(
            input=token_count(usage, "prompt_tokens"),
            output=token_count(usage, "completion_tokens"),
            cache_read=token_count(details, "cached_tokens")
            or token_count(usage, "prompt_cache_hit_tokens"),
            cache_write=token_count(details, "cache_write_tokens"),
        )
        cost = usage.get("cost")
        if isinstance(cost, int | float) and 0 <= cost < 1e6:
            self.billed = float(cost)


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


def _echoes(earlier: PartialCall, later: PartialCall) -> bool:
    return (
        later.name == earlier.name
        and later.id in {"", earlier.id}
        and later.arguments.strip() in {"", earlier.arguments.strip()}
    )


def _detail_piece(detail: JsonObject) -> Thinking:
    """Readable text stays outside the seal, where masking reaches it."""
    sealed = dict(detail)
    text = sealed.pop(DETAIL_TEXT_KEYS.get(detail.get("type", ""), ""), "")
    return Thinking(text=text, source=REASONING_DETAILS, sealed=sealed)
