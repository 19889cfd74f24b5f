"""Joins the fragments of calls, in which indexes, ids and names may be missing or repeated."""

import json
import re
from dataclasses import dataclass, field

from sessions_app.llm.reader import PartialCall, grow, object_in
from sessions_app.values import JsonObject

OLDER_FORM = "function_call"
"""The field of a message that held its one call, and the `index` of a call that came in it."""
KNOWN_KINDS = (None, "function", "custom")
_SYNTAX = re.compile(r'\\.?|["{}]', re.DOTALL)


@dataclass
class CallState:
    """What is known of a call that is arriving, without reading its arguments again."""

    call: PartialCall
    index: int | str | None
    function: JsonObject = field(default_factory=dict)
    """The fields of its `function` or `custom` object."""
    free_text: list[str] = field(default_factory=list)
    """The input of a custom tool, which is not JSON."""
    is_closed: bool = False
    """Whether the brace that opened the arguments has been closed."""
    _chars: int = 0
    _depth: int = 0
    _in_string: bool = False
    _escape: str = ""

    def is_followed_by(self, call_id: str, name: str) -> bool:
        """Tell whether a fragment begins another call. A name may come with every fragment."""
        if not (name and self.call.name):
            return False
        has_new_id = bool(call_id and self.call.id) and call_id != self.call.id
        return has_new_id or name != self.call.name or self.is_closed

    def add(self, piece: str) -> None:
        if self.call.wire.get("type") == "custom":
            self.free_text.append(piece)
            return
        if self.is_closed and self._chars == len("{}") and piece.startswith("{"):
            self.call.arguments, self._chars = "", 0  # That only opened the call.
        grow(self.call, "arguments", piece)
        self._scan(piece)

    def catch_up(self) -> None:
        """Take note of the arguments that the call was given from a repeat of it."""
        self._chars, self._depth, self._in_string, self._escape = 0, 0, False, ""
        self.is_closed = False
        self._scan(self.call.arguments)

    def _scan(self, piece: str) -> None:
        self._chars += len(piece)
        signs = _SYNTAX.findall(self._escape + piece)
        self._escape = "\\" if signs[-1:] == ["\\"] else ""
        for sign in signs:
            if sign == '"':
                self._in_string = not self._in_string
            elif sign in "{}" and not self._in_string:
                self._depth += 1 if sign == "{" else -1
                self.is_closed = self._depth == 0

    def finish(self) -> None:
        if self.free_text:
            self.call.arguments = json.dumps({"input": "".join(self.free_text)})

    def written(self) -> JsonObject:
        """Return the call as it stands in a whole reply."""
        call = self.call
        written = {"id": call.id, "type": "function"} | call.wire
        if written["type"] == "custom":
            text = (object_in(call.arguments) or {}).get("input", "")
            return written | {"custom": self.function | {"name": call.name, "input": text}}
        if not (call.is_known_kind or self.function):
            return written
        function = self.function | {"name": call.name, "arguments": call.arguments}
        return written | {"function": function}
