"""Reads replies in the Responses protocol.

An item counts as it stands in `output_item.done`, which is also where encrypted reasoning is
whole. The deltas before that only show the text early, and serve if that event never comes. The
last event lists the items again, which fills gaps and settles the calls.
"""

from dataclasses import dataclass, field

from sessions_app.errors import ModelError
from sessions_app.llm.protocols.responses import items
from sessions_app.llm.protocols.responses.request import REASONING, SUMMARY
from sessions_app.llm.reader import (
    MAX_CALLS,
    PartialCall,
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
_ARGUMENTS, _REFUSAL = "response.function_call_arguments.delta", "response.refusal.delta"
_DELTAS = {"response.output_text.delta": "message", _REFUSAL: "message"}
_DELTAS |= {_ARGUMENTS: "function_call"}


@dataclass(eq=False)
class _PartialItem:
    item: JsonObject
    is_done: bool = False
    place: object = None
    deltas: list[str] = field(default_factory=list)
    is_refusal: bool = False

    def whole(self) -> JsonObject:
        if self.is_done:
            return self.item
        item, text = self.item | {"status": "incomplete"}, "".join(self.deltas)
        if not text:
            return item
        if items.kind_of(item) == "function_call":
            return item | {"arguments": text}
        if self.is_refusal:
            return item | {"content": [{"type": "refusal", "refusal": text}]}
        return item | {"content": [{"type": "output_text", "text": text, "annotations": []}]}


class ResponsesReader(ReplyReader):
    protocol = "responses"

    def __init__(self) -> None:
        super().__init__()
        self._items: list[_PartialItem] = []
        self._latest: dict[object, _PartialItem] = {}
        """By `output_index`."""
        self._response: JsonObject = {}
        self._output: list[JsonObject | PartialCall] | None = None

    def read_event(self, event: JsonObject) -> None:
        kind, place = event.get("type"), event.get("output_index")
        if self.finish:
            return
        if kind in ("response.output_item.added", "response.output_item.done"):
            self._read_item(event["item"], place, is_done=kind.endswith("done"))
        elif kind in _DELTAS:
            self._read_delta(event, place)
        elif "delta" in event:
            self.take(event["delta"])
        elif kind in ENDINGS:
            response = event["response"]
            is_whole = kind == "response.completed"
            status = (response.get("status") or "completed") if is_whole else "incomplete"
            self.read_document(
                response | {"status": status, "output": response.get("output") or []}
            )
        elif kind == "response.created":
            self._response = event["response"]

    def read_document(self, document: JsonObject) -> None:
        listed = document["output"]
        if not isinstance(listed, list):
            raise TypeError
        _check_count(len(listed))
        self._response = document
        done = [each.item for each in self._items if each.is_done]
        output = items.reconciled(done, listed) or [each.whole() for each in self._items]
        self._read_usage(document.get("usage") or {})
        self._collect([items.filled_in(item, listed + done) for item in output])
        self.is_closed = True

    def error_in(self, event: JsonObject) -> JsonObject | None:
        response = event.get("response") or event
        has_failed = response.get("status") in ("failed", "cancelled")
        if has_failed or event.get("type") == "response.failed" or response.get("error"):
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
        """Return the items in order, less the calls that are not in `calls`."""
        if self._output is None:
            return [each.whole() for each in self._items if not items.is_call(each.item)]
        return [
            item if isinstance(item, dict) else items.with_arguments(item.wire, item.arguments)
            for item in self._output
            if isinstance(item, dict) or item in self.calls
        ]

    def _read_item(self, item: JsonObject, place: object, *, is_done: bool) -> None:
        """Take in an item. Ids may be missing, shared, or new in each event; places, too."""
        alike = [each for each in self._items if items.kind_of(each.item) == items.kind_of(item)]
        named = [each for each in alike if item.get("id") and each.item.get("id") == item["id"]]
        here = [each for each in alike if each.place == place]
        still_open = [each for each in (named + here if is_done else ()) if not each.is_done]
        # Whether a call is a repeat is for `end` to say.
        said = [] if items.is_call(item) else [e for e in named if e in here or e.item == item]
        if known := next(iter(still_open + said), None):
            if is_done:
                known.item, known.is_done = item, True
        else:
            self._items.append(known := _PartialItem(item, is_done, place))
            _check_count(len(self._items))
        self._latest[place] = known

    def _read_delta(self, event: JsonObject, place: object) -> None:
        kind, piece = _DELTAS[event["type"]], self.take(event.get("delta"))
        partial = self._latest.get(place)
        if partial is None or items.kind_of(partial.item) != kind:
            if kind != "message":
                return
            opening = {"type": kind, "id": event.get("item_id"), "role": "assistant"}
            self._read_item(opening, place, is_done=False)
            partial = self._latest[place]
        partial.deltas.append(piece)
        partial.is_refusal = partial.is_refusal or event["type"] == _REFUSAL
        if kind == "message":
            grow(self, "text", piece)

    def _collect(self, output: list[JsonObject]) -> None:
        self._size = 0  # What the deltas said is counted again here.
        self._output = [self._call_of(item) if items.is_call(item) else item for item in output]
        for piece in self.thinking():
            self.take(piece.text)
        messages = [item for item in output if items.kind_of(item) == "message"]
        self.text = self.take("".join(part for item in messages for part in items.parts_of(item)))
        parts = (part for item in messages for part in item.get("content") or ())
        is_refusal = any(isinstance(p, dict) and p.get("type") == "refusal" for p in parts)
        self.end("refusal" if is_refusal else self._finish_of(self._response))

    def _call_of(self, item: JsonObject) -> PartialCall:
        call = self.start_call()
        call.wire, call.is_known_kind = item, items.kind_of(item) in items.KNOWN_CALLS
        call.id = self.take(item.get("call_id") or item.get("id"))
        call.name = self.take(items.name_of(item))
        call.arguments = self.take(items.arguments_of(item))
        call.is_complete = item.get("status") != "incomplete"
        return call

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


def _check_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise ModelError(f"The reply passed the limit of {MAX_ITEMS:,} items.")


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
