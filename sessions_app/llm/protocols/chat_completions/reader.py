"""Replies in the Chat Completions protocol, with the liberties that compatible servers take."""

from copy import copy
from typing import Any

from sessions_app.llm.errors import TransientError
from sessions_app.llm.protocols.chat_completions.calls import KNOWN_KINDS, OLDER_FORM, CallState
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
    keep_fields,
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
CALL_FIELDS = ("tool_calls", OLDER_FORM)


class ChatCompletionsReader(ReplyReader):
    protocol = "openai"
    _reasoning = Growing()
    _refusal = Growing()

    def __init__(self) -> None:
        super().__init__()
        self._refusal = ""
        self._reasoning = ""
        self._reasoning_field = ""
        self._details: list[tuple[JsonObject, list[str]]] = []
        """Each of OpenRouter's details, and the pieces of its readable text."""
        self._states: dict[PartialCall, CallState] = {}
        self._latest: dict[int | str | None, CallState] = {}
        """By index."""
        self._has_more = False
        """Whether a call has begun or become whole since the last reason to finish."""
        # What the console makes nothing of is kept, for `document`.
        self._envelope: JsonObject = {}
        self._choice: JsonObject = {}
        self._message: JsonObject = {}

    def read_event(self, event: JsonObject) -> None:
        for choice in event.get("choices") or []:
            if not choice.get("index"):
                self._read_choice(choice)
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
        message: JsonObject = {"content": self._content()} | self._message
        message["role"] = message.get("role") or "assistant"
        streamed = {"refusal": self._refusal, REASONING_DETAILS: self._whole_details()}
        if self._reasoning_field in REASONING_FIELDS:
            streamed[self._reasoning_field] = self._reasoning
        message = {key: value for key, value in streamed.items() if value} | message
        for call in self.calls:
            written = self._states[call].written()
            if self._states[call].index == OLDER_FORM and not call.id:
                message[OLDER_FORM] = written["function"]
            else:
                message.setdefault("tool_calls", []).append(written)
        choice = self._choice | {"index": 0, "message": message}
        if choice.get("finish_reason") in CALL_FIELDS and not self.calls:
            choice["finish_reason"] = "stop"
        return self._envelope | {"object": "chat.completion", "choices": [choice]}

    def may_repeat(self, earlier: PartialCall, later: PartialCall) -> bool:
        """Tell whether a server may be saying a call again, with no id or in the older form."""
        if earlier.id and later.id:
            return super().may_repeat(earlier, later)
        places = {self._states[earlier].index, self._states[later].index} - {None, OLDER_FORM}
        return earlier.name == later.name and len(places) <= 1

    def thinking(self) -> list[Thinking]:
        pieces = [_detail_piece(detail) for detail in self._whole_details()]
        # OpenRouter sends the same words in both forms.
        if self._reasoning and not any(piece.text for piece in pieces):
            pieces.append(Thinking(text=self._reasoning, source=self._reasoning_field))
        return pieces

    def _content(self) -> str | list[JsonObject] | None:
        text = self.text.replace(self._refusal, "", 1)
        if self._reasoning_field != THINKING_PART:
            return text or None
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": self._reasoning}]}
        return [thought, {"type": "text", "text": text}] if text else [thought]

    def _whole_details(self) -> list[JsonObject]:
        return [
            detail | {DETAIL_TEXT_KEYS[detail["type"]]: "".join(pieces)} if pieces else detail
            for detail, pieces in self._details
        ]

    def _read_choice(self, choice: JsonObject) -> None:
        delta = choice.get("delta") or {}
        self._read_delta(delta)
        _merge(self._choice, {k: choice[k] for k in choice.keys() - {"delta", "finish_reason"}})
        reason = choice.get("finish_reason")
        # Some servers give a reason with one call, and then go on to the next.
        if not reason and (self._has_more or delta.get("refusal")):
            reason = self._choice.get("finish_reason")
        self._read_finish(reason)

    def _read_delta(self, delta: JsonObject) -> None:
        self._read_content(delta.get("content"))
        if len(delta) == 1 and "content" in delta:  # As nearly every chunk is.
            return
        if refusal := self.take(delta.get("refusal") or None):
            grow(self, "_refusal", refusal)
            grow(self, "text", refusal)
        # Some versions of vLLM fill both fields alike.
        if field := next((field for field in REASONING_FIELDS if delta.get(field)), None):
            self._reasoning_field = field
            grow(self, "_reasoning", self.take(delta[field]))
        for detail in delta.get(REASONING_DETAILS) or []:
            self._read_detail(detail)
        for fragment in delta.get("tool_calls") or []:
            self._read_call(fragment)
        if older_form := delta.get(OLDER_FORM):
            self._read_call({"index": OLDER_FORM, "function": older_form})
        _merge(self._message, {k: delta[k] for k in delta.keys() - {*_TEXT_FIELDS, *CALL_FIELDS}})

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
            self._details.append((detail, []))
            return
        last, pieces = self._details[-1] if self._details else ({}, [])
        same_block = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not same_block or (last.get("signature") and detail.get(key)):
            last, pieces = {}, []
            self._details.append((last, pieces))
        last.update({name: value for name, value in detail.items() if value not in (None, "")})
        pieces.append(self.take(detail.get(key)))

    def _read_call(self, fragment: JsonObject) -> None:
        function = fragment.get("function") or fragment.get("custom") or {}
        index = fragment.get("index")
        call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        state = self._latest.get(index)
        if index is None and call_id:
            known = reversed(self._states.values())
            state = next((each for each in known if each.call.id == call_id), state)
        if state is None or state.is_followed_by(call_id, name):
            call = self.start_call()
            state = self._states[call] = CallState(call, index)
        elif self.finish and state.call not in self.calls:
            self.calls.append(state.call)  # It was taken for a repeat before it was whole.
        self._latest[index], call = state, state.call
        call.id = call.id or self.take(call_id)
        call.name = call.name or self.take(name)
        call.wire |= {key: fragment[key] for key in fragment.keys() - _READ if fragment[key]}
        call.is_known_kind = call.wire.get("type") in KNOWN_KINDS
        keep_fields(state.function, function)
        state.add(self.take(function.get("arguments", function.get("input"))))
        self._has_more = self._has_more or bool(name or state.is_closed or state.free_text)

    def _read_finish(self, reason: str | None) -> None:
        if not reason:
            return
        if reason in FAILED_FINISHES:
            raise TransientError(f"The server gave up in mid-reply ({reason}).")
        # A later reason does not undo a cut or a refusal.
        if self.finish in (None, "stop") or FINISHES.get(reason) == "refusal":
            self._choice["finish_reason"] = reason
        for call in self.calls:
            self._states[call].finish()
        finish = FINISHES.get(self._choice["finish_reason"], "stop")
        self.end("refusal" if self._refusal else finish)
        for call in self.calls:
            self._states[call].catch_up()
        self._has_more = False

    def _read_envelope(self, event: JsonObject) -> None:
        keep_fields(self._envelope, event)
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


def _merge(kept: JsonObject, fields: JsonObject) -> None:
    """Add the fields of a chunk. Lists, such as annotations and logprobs, arrive in pieces."""
    for key, value in fields.items():
        if value and isinstance(value, dict | list) and type(kept.get(key)) is not type(value):
            kept[key] = type(value)()
        if value and isinstance(value, dict):
            _merge(kept[key], value)
        elif value and isinstance(value, list):
            kept[key] += value
        elif value or not kept.get(key):
            kept[key] = copy(value)


def _detail_piece(detail: JsonObject) -> Thinking:
    """Readable text stays outside the seal, where masking reaches it."""
    sealed = dict(detail)
    text = sealed.pop(DETAIL_TEXT_KEYS.get(detail.get("type", ""), ""), "")
    return Thinking(text=text, source=REASONING_DETAILS, sealed=sealed)
