"""Reads a JSON document or JSON Lines as people save them, never holding a long list whole."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any, NamedTuple

from pydantic import ValidationError

from sessions_app.errors import Invalid, Refusal, explain
from sessions_app.log.files.scratch import Scratch, Spool

MAX_VALUE_CHARS = 160_000_000
"""For one message or event: room for the largest payload, with all of its images."""
CHUNK = 1 << 18
LONG_LISTS = ("messages", "events", "steps", "history", "trajectory")

_UNDECODABLE = "\udfff"
_BLANK = re.compile(r"[\s\ufeff]*")
_DECODER = json.JSONDecoder(strict=False)
_LONGEST_TOKEN = len("-Infinity")

codecs.register_error("undecodable", lambda error: (_UNDECODABLE, getattr(error, "end", 0)))


class JsonValue(NamedTuple):
    line: int
    value: Any
    """A long list, here or under one of `LONG_LISTS`, comes as a `Spool` of `JsonValue`."""


class Broken(Invalid):
    """What is wrong with a file, and on which line."""

    code = "broken_file"
    file = ""
    """Which of the files in a folder or a zip."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause.rstrip(".") + ".")
        self.line = line


@contextmanager
def blaming(line: int, place: str = "") -> Iterator[None]:
    """Turn whatever is found wrong inside into `Broken`."""
    try:
        yield
    except Refusal as refusal:
        raise Broken(line, f"{place}{refusal}") from refusal
    except ValidationError as error:
        raise Broken(line, f"{place}{explain(error.errors())}") from error
    except RecursionError as error:
        raise Broken(line, f"{place}The JSON is nested too deeply") from error


def read_values(read: Callable[[int], bytes], scratch: Scratch) -> Iterator[JsonValue | Broken]:
    """Each top-level value. JSON Lines carry on after a broken line; a document cannot."""
    chunks = _decoded(read)
    head = [chunk for _, chunk in zip(range(4), chunks, strict=False)]
    by_line = _is_json_lines("".join(head), is_all=len(head) < 4)
    scanner = _Scanner(chain(head, chunks), scratch, by_line)
    while line := scanner.find_value():
        try:
            yield scanner.read_record()
        except Broken as broken:
            if not by_line:
                yield Broken(broken.line, f"{broken} The rest of the file was not read")
                return
            yield Broken(line, str(broken))
            scanner.skip_line()


def items_of(given: Any, line: int) -> Iterator[JsonValue]:
    """The items of a list on `line`, or of a spool, each with its own line."""
    return iter(given) if isinstance(given, Spool) else (JsonValue(line, item) for item in given)


def first_of(given: Any) -> dict[str, Any]:
    """The object with which a list begins, or else an empty one."""
    first = given[0] if isinstance(given, list) and given else None
    return first if isinstance(first, dict) else {}


def without_spools(fields: dict[str, Any]) -> dict[str, Any]:
    """Load the lists that were only named like long ones."""
    spools = {key: value for key, value in fields.items() if isinstance(value, Spool)}
    return fields | {key: [item for _, item in spool] for key, spool in spools.items()}


def _decoded(read: Callable[[int], bytes]) -> Iterator[str]:
    content = read(CHUNK)
    if content.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise Broken(1, "The file is compressed. Unpack it first")
    decoder = codecs.getincrementaldecoder(json.detect_encoding(content))("undecodable")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    while content:
        yield newlines.decode(content)
        content = read(CHUNK)
    yield newlines.decode(b"", final=True)


def _is_json_lines(head: str, is_all: bool) -> bool:
    """Whether the file is JSON Lines, judged by several lines since the first may be broken."""
    lines = [line.strip("\ufeff \t") for line in head.split("\n") if line.strip()][:5]
    whole = [_is_whole(line) for line in lines]
    if not lines or whole[0] or (len(lines) == 1 and not is_all):
        return True
    if lines[0].endswith(("[", "{", ",", ":")):
        return any(first and second for first, second in pairwise(whole))
    return any(whole)


def _is_whole(line: str) -> bool:
    try:
        return isinstance(_DECODER.decode(line), dict | list)
    except (ValueError, RecursionError):
        return False


class _Scanner:
    """Walks the outer layers of a value itself, and leaves each item to the `json` module."""

    def __init__(self, chunks: Iterator[str], scratch: Scratch, by_line: bool) -> None:
        self._pieces = (piece for chunk in chunks for piece in io.StringIO(chunk))
        self._scratch = scratch
        self._by_line = by_line
        self._text = ""
        self._at = 0
        self._line = 1
        self._ended = False
        """Whether `_text` reaches the end of the file or, in JSON Lines, of the line."""

    def find_value(self) -> int | None:
        """Move to the next value, if there is one, and return its line."""
        while not self._peek():
            self._ended = False
            if not self._read_more():
                return None
        return self._line

    def read_record(self) -> JsonValue:
        line, opener = self._line, self._peek()
        value: Any
        if (self._by_line and self._ended) or opener not in "[{":
            value = self._read_item()
        else:
            value = self._read_list() if opener == "[" else self._read_object()
        if self._by_line and self._peek():
            raise Broken(line, "This is not valid JSON: there is more after the end of the value")
        return JsonValue(line, value)

    def skip_line(self) -> None:
        while self._peek():
            self._advance(len(self._text))

    def _read_list(self) -> Spool[JsonValue]:
        items: Spool[JsonValue] = Spool(self._scratch)
        for _ in self._members("]"):
            line = self._line
            try:
                items.append(JsonValue(line, self._read_item()))
            except RecursionError:
                raise Broken(line, "The JSON is nested too deeply") from None
        return items

    def _read_object(self) -> dict[str, Any]:
        fields = {}
        for _ in self._members("}"):
            if self._peek() != '"':
                raise self._expected("a key in double quotes")
            key = self._read_item()
            self._take(":")
            is_long = self._peek() == "[" and key in LONG_LISTS
            fields[key] = self._read_list() if is_long else self._read_item()
        return fields

    def _members(self, closer: str) -> Iterator[None]:
        """Stops at the start of each member, for the caller to read it."""
        self._advance(self._at + 1)
        while self._peek() != closer:
            yield
            if self._peek() != closer:
                self._take(",")
        self._take(closer)

    def _read_item(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or self._is_near_end(error.pos)
                if may_go_on and self._read_more():
                    continue
                line = self._line + self._text.rstrip().count("\n", self._at, error.pos)
                cause = error.msg.removesuffix(" starting at").lower()
                raise Broken(line, f"This is not valid JSON: {cause}") from None
            except RecursionError:
                raise Broken(self._line, "The JSON is nested too deeply") from None
            except ValueError:
                raise Broken(self._line, "A number has too many digits") from None
            # A number at the end of the buffer may have more digits.
            if not (self._is_near_end(end) and self._read_more()):
                break
        if (bad := self._text.find(_UNDECODABLE, self._at, end)) >= 0:
            line = self._line + self._text.count("\n", self._at, bad)
            raise Broken(line, "This is not UTF-8 or UTF-16 text. Save the file as UTF-8")
        self._advance(end)
        return value

    def _is_near_end(self, position: int) -> bool:
        return position >= len(self._text) - _LONGEST_TOKEN

    def _peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            blank = _BLANK.match(self._text, self._at)
            assert blank is not None
            self._advance(blank.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, character: str) -> None:
        if self._peek() != character:
            raise self._expected(repr(character))
        self._advance(self._at + 1)

    def _expected(self, what: str) -> Broken:
        return Broken(self._line, f"This is not valid JSON: expecting {what}")

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Double what is unread, so that trying a long item again and again stays linear."""
        if self._ended:
            return False
        pieces, wanted = [], max(len(self._text) - self._at, CHUNK)
        if wanted > MAX_VALUE_CHARS:
            limit = f"{MAX_VALUE_CHARS:,} characters"
            raise Broken(self._line, f"One message or event may take at most {limit}")
        for piece in self._pieces:
            pieces.append(piece)
            wanted -= len(piece)
            self._ended = self._by_line and piece.endswith("\n")
            if self._ended or wanted < 0:
                break
        else:
            self._ended = True
        if pieces:
            self._text, self._at = self._text[self._at :] + "".join(pieces), 0
        return bool(pieces)
