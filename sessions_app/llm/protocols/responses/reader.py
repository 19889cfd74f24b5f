"""Reads replies in the Responses protocol.

An item counts as it stands in `output_item.done`, which is also where encrypted reasoning is
whole. The deltas before that only show the text early, and serve if that event never comes.
"""

from dataclasses import dataclass, field

from sessions_app.errors import ModelError
from sessions_app.llm.protocols.responses import items
from sessions_app.llm.protocols.responses.request import REASONING, SUMMARY
from sessions_app.llm.reader import (
    MAX_CALLS,
    ReplyReader,
    grow,
    output_tokens,
    text_block,
    token_count,
)
from sessions_app.messages import Block, Finish, Thinking, Usage
from sessions_app.values import JsonObject

MAX_ITEMS = 8 * MAX_CALLS
ENDINGS = ("response.completed", "response.incomplete")
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")


@dataclass
class _PartialItem:
    item: JsonObject
    is_done: bool = False
    deltas: list[str] = field(default_factory=list)

    def whole(self) -> JsonObject:
        if self.is_done or not (text := "".join(self.deltas)):
            return self.item
        if items.kind_of(self.item) == "function_call":
            return self.item | {"arguments": text}
        return self.item | {"content": [{"type": "output_text", "text": text, "annotations": []}]}


class ResponsesReader(ReplyReader):
    protocol = "responses"

    def __init__(self) -> None:
        super().__init__()
        self._items: dict[object, _PartialItem] = {}
        """By id or, for an item that has none, by place."""
        self._latest: dict[object, object] = {}
        self._response: JsonObject = {}
        self._output: list[JsonObject] | None = None

    def read_event(self, event: JsonObject) -> None:
        kind, place = event.get("type"), event.get("output_index")
        if self.finish:
            return
        if kind in ("response.output_item.added", "response.output_item.done"):
            self._read_item(event["item"], place, is_done=kind.endswith("done"))
        elif kind in (*_TEXT_DELTAS, "response.function_call_arguments.delta"):
            piece = self.take(event.get("delta"))
            grow(self, "text", piece if kind in _TEXT_DELTAS else "")
            key = event.get("item_id") if event.get("item_id") in self._items else None
            if partial := self._items.get(key or self._latest.get(place)):
                partial.deltas.append(piece)
        elif "delta" in event:
            self.take(event["delta"])
        elif kind in ENDINGS:
            self.read_document({"status": kind.removeprefix("response.")} | event["response"])
        elif kind == "response.created":
            self._response = event["response"]

    def read_document(self, document: JsonObject) -> None:
        if not self._items and not isinstance(document["output"], list):
            raise TypeError
        self._response = document
        # Some servers repeat the items under new ids, or not at all, so they only fill gaps.
        is_whole = self._items and all(each.is_done for each in self._items.values())
        listed = document.get("output") or []
        if listed and not (is_whole and len(listed) <= len(self._items)):
            self._items = {}
            for place, item in enumerate(listed):
                self._read_item(item, place, is_done=True)
        self._read_usage(document.get("usage") or {})
        self._collect(self._finish_of(document))
        self.is_closed = True

    def error_in(self, event: JsonObject) -> JsonObject | None:
        response = event.get("response") or event
        if response.get("status") in ("failed", "cancelled"):
            return {"error": response.get("error") or {"message": "The response failed."}}
        return event if event.get("type") == "error" else super().error_in(event)

    def thinking(self) -> list[Thinking]:
        return [_thought(item) for item in self._content() if items.kind_of(item) == "reasoning"]

    def blocks(self) -> list[Block]:
        content, blocks = self._content(), []
        has_reasoning = any(items.kind_of(item) == "reasoning" for item in content)
        for item in content:
            keys = ("id", "phase") if has_reasoning else ("phase",)
            sealed = {key: item[key] for key in keys if item.get(key)} or None
            if items.is_call(item):
                blocks.append(Block(kind="call", sealed=sealed))
            elif items.kind_of(item) == "message":
                blocks.append(text_block("".join(items.parts_of(item)), sealed))
            elif items.kind_of(item) == "reasoning":
                blocks.append(Block(kind="thinking"))
            else:
                blocks.append(Block(kind="other", data=item))
        return blocks

    def document(self) -> JsonObject:
        return self._response | {"output": self._content()}

    def _content(self) -> list[JsonObject]:
        """Return the items in order, with the calls that were not repeats in their places."""
        if self._output is None:
            return [each.whole() for each in self._items.values() if not items.is_call(each.item)]
        calls, content = list(self.calls), []
        for item in self._output:
            if not items.is_call(item):
                content.append(item)
            elif calls:
                call = calls.pop(0)
                content.append(items.with_arguments(call.wire, call.arguments))
        return content

    def _read_item(self, item: JsonObject, place: object, *, is_done: bool) -> None:
        key, known = item.get("id") or place, self._items.get(self._latest.get(place))
        if is_done and key not in self._items and known and not known.is_done:
            key = self._latest[place] if known.item.get("type") == item.get("type") else key
        if (earlier := self._items.get(key)) and earlier.is_done:
            if not is_done or earlier.item == item:
                return
            key = len(self._items), key  # The id is used twice, and `end` sorts that out.
        if len(self._items) >= MAX_ITEMS:
            raise ModelError(f"The reply passed the limit of {MAX_ITEMS:,} items.")
        self._items[key], self._latest[place] = _PartialItem(item, is_done), key

    def _collect(self, finish: Finish) -> None:
        partials = list(self._items.values())
        self._output, self._size = [each.whole() for each in partials], 0
        for item, partial in zip(self._output, partials, strict=True):
            if items.is_call(item):
                call = self.start_call()
                call.wire, call.is_known_kind = item, items.kind_of(item) in items.KNOWN_CALLS
                call.id = self.take(item.get("call_id") or item.get("id"))
                call.name = self.take(items.name_of(item))
                call.arguments = self.take(items.arguments_of(item))
                call.is_complete = partial.is_done and item.get("status") != "incomplete"
        messages = [item for item in self._output if items.kind_of(item) == "message"]
        if messages:
            self.text = self.take("".join(p for item in messages for p in items.parts_of(item)))
        parts = (part for item in messages for part in item.get("content") or ())
        is_refusal = any(isinstance(p, dict) and p.get("type") == "refusal" for p in parts)
        self.end("refusal" if is_refusal else finish)

    def _finish_of(self, response: JsonObject) -> Finish:
        if response.get("status") in (None, "completed"):
            return "stop"
        reason = (response.get("incomplete_details") or {}).get("reason")
        return "refusal" if reason == "content_filter" else "length"

    def _read_usage(self, usage: JsonObject) -> None:
        details = usage.get("input_tokens_details") or {}
        self.usage = Usage(
            input=token_count(usage, "input_tokens"),
            output=output_tokens(usage, "input_tokens", "output_tokens"),
            cache_read=token_count(details, "cached_tokens"),
            cache_write=token_count(details, "cache_write_tokens"),
        )
        self.read_cost(usage)


def _thought(item: JsonObject) -> Thinking:
    """Keep readable text outside the seal, where masking reaches it."""
    clear = items.parts_of(item)
    parts = clear or items.parts_of(item, "summary")
    sealed = {key: item[key] for key in ("id", "encrypted_content") if item.get(key)}
    # With nothing stored at the provider, an id alone refers to nothing.
    can_go_back = clear or "encrypted_content" in sealed
    sealed["parts"] = [len(part) for part in parts]
    source = REASONING if clear else SUMMARY
    return Thinking(text="".join(parts), source=source, sealed=sealed if can_go_back else None)
