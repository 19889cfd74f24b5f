"""Tells the format of each value in a file, and sorts the values into sessions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sessions_app.log.files.scratch import Spool
from sessions_app.transfer.chained_events import ChainedSession, is_chained
from sessions_app.transfer.formats import CHAT, FORMATS
from sessions_app.transfer.formats.transcript import Format, Reading, Transcript
from sessions_app.transfer.json_file import Broken, JsonValue, blaming, items_of, without_spools
from sessions_app.transfer.plain_events import PlainSession, session_of
from sessions_app.transfer.staging import StagedSession
from sessions_app.values import JsonObject

MAX_BROKEN_IN_A_ROW = 100
KNOWN_FORMATS = "Expected a list of messages, events, or one of these formats: " + "; ".join(
    format.title for format in FORMATS
)
UNKNOWN_FORMAT = f"This is in no known format. {KNOWN_FORMATS}"
_UNKNOWN_LINE = "This is neither a transcript, a message nor an event of a known format"

Found = tuple[int, StagedSession] | Transcript | Broken


class NoTranscript(Broken):
    """A whole file is sound JSON, but holds something else."""


@dataclass
class _Chain:
    """An exported session whose lines are being read. It has no `reader` once one is broken."""

    name: Any
    reader: ChainedSession | None
    line: int


class Sorter:
    """Sorts the values of one file."""

    def __init__(self, reading: Reading, *, label: str, actor: str, agent: str = "") -> None:
        self._reading, self._scratch = reading, reading.scratch
        self._label, self._actor, self._agent = label, actor, agent
        self._chain: _Chain | None = None
        self._loose_messages: Spool[JsonValue] = Spool(self._scratch)
        self._plain: dict[str, tuple[int, PlainSession | None]] = {}
        self._logs: dict[Format, Spool[JsonValue]] = {}
        self._unreadable: int | None = None
        """The first line that could have belonged to any session of the file."""

    def sessions(self, values: Iterator[JsonValue | Broken]) -> Iterator[Found]:
        is_empty = True
        for found in self._all(_records(values)):
            is_empty = False
            yield found
        if is_empty:
            yield NoTranscript(1, "The file holds no messages and no events")

    def _all(self, records: Iterator[JsonValue | Broken]) -> Iterator[Found]:
        """Values of no known format wait for one that has, since that may explain them."""
        waiting: list[JsonValue | Broken] = []
        is_known, broken_in_a_row = False, 0
        gave_up = f"After {MAX_BROKEN_IN_A_ROW} broken lines in a row, the rest was not read"
        for record in records:
            waiting.append(record)
            is_known = is_known or self._recognises(record)
            if not is_known and len(waiting) == MAX_BROKEN_IN_A_ROW:
                yield _unknown_file(waiting, gave_up)
                return
            while is_known and waiting:
                try:
                    yield from self._take(waiting.pop(0))
                    broken_in_a_row = 0
                except Broken as broken:
                    yield broken
                    broken_in_a_row += 1
                    if broken_in_a_row == MAX_BROKEN_IN_A_ROW:
                        yield Broken(broken.line, gave_up)
                        return
        if waiting:
            yield _unknown_file(waiting)
        yield from self._end_chain()
        yield from self._end_loose()
        for format, lines in self._logs.items():
            yield from self._read(format, JsonValue(1, lines))

    def _recognises(self, record: JsonValue | Broken) -> bool:
        if isinstance(record, Broken) or not isinstance(fields := record.value, dict):
            return False
        if _is_event(fields) or _is_message(fields) or _document_format(fields):
            return True
        if format := _log_format(fields):
            self._logs[format] = Spool(self._scratch)
        return format is not None

    def _take(self, record: JsonValue | Broken) -> Iterator[Found]:
        match record:
            case JsonValue(line, {"type": str()} as fields) if self._logs:
                # A coding agent's file has many types of record, and more with each version.
                self._take_record(_log_format(fields) or next(iter(self._logs)), record)
            case JsonValue(line, dict(fields)) if format := _document_format(fields):
                yield from self._read(format, record)
            case JsonValue(line, dict(fields)) if is_chained(fields):
                yield from self._take_chained(line, fields)
            case JsonValue(line, dict(fields)) if _is_event(fields):
                self._take_plain(line, fields)
            case JsonValue(line, dict(fields)) if _is_message(fields):
                self._take_loose(record)
            case JsonValue(line, dict(fields)) if format := _log_format(fields):
                self._take_record(format, record)
            case _:
                self._unreadable = self._unreadable or record.line
                raise record if isinstance(record, Broken) else Broken(record.line, _UNKNOWN_LINE)

    def _read(self, format: Format, record: JsonValue) -> Iterator[Found]:
        try:
            yield from format.read(record, self._reading)
        except Broken as broken:
            yield broken

    def _take_record(self, format: Format, record: JsonValue) -> None:
        if format not in self._logs:
            self._logs[format] = Spool(self._scratch)
        with blaming(record.line):
            self._logs[format].append(JsonValue(record.line, without_spools(record.value)))

    def _take_chained(self, line: int, fields: JsonObject) -> Iterator[Found]:
        if self._chain is None or self._chain.name != fields["session"] or "about" in fields:
            yield from self._end_chain()
            self._chain = _Chain(fields["session"], None, line)
            with blaming(line):
                self._chain.reader = ChainedSession(fields, self._scratch, agent=self._agent)
        reader, self._chain.reader = self._chain.reader, None
        if reader:
            with blaming(line, f"The session {self._chain.name} was left out. "):
                reader.read(fields)
            self._chain.reader, self._chain.line = reader, line

    def _end_chain(self) -> Iterator[Found]:
        if self._chain and self._chain.reader:
            try:
                with blaming(self._chain.line, f"The session {self._chain.name} was left out. "):
                    self._chain.reader.finish()
                yield self._chain.line, self._chain.reader.arrival
            except Broken as broken:
                yield broken

    def _take_plain(self, line: int, fields: JsonObject) -> None:
        key = session_of(fields)
        first, reader = self._plain.get(key, (line, None))
        is_new = key not in self._plain
        self._plain[key] = first, None
        with blaming(line, "Its session was left out. "):
            if is_new:
                reader = PlainSession(fields, self._scratch, label=self._label, actor=self._actor)
                reader.arrival.agent = self._agent
            if reader:
                reader.read(fields)
        self._plain[key] = first, reader

    def _take_loose(self, message: JsonValue) -> None:
        try:
            with blaming(message.line):
                self._loose_messages.append(JsonValue(message.line, without_spools(message.value)))
        except Broken:
            self._unreadable = self._unreadable or message.line
            raise

    def _end_loose(self) -> Iterator[Found]:
        """Yield the sessions made of separate messages or events, which end only with the file."""
        if self._unreadable and (self._plain or self._loose_messages):
            cause = "All separate messages and events were left out: this line may be among them"
            yield Broken(self._unreadable, cause)
            return
        yield from ((line, reader.arrival) for line, reader in self._plain.values() if reader)
        if self._loose_messages:
            fields = {"messages": self._loose_messages}
            yield from self._read(_document_format(fields) or CHAT, JsonValue(1, fields))


def _unknown_file(records: list[JsonValue | Broken], *more: str) -> Broken:
    first = next((record for record in records if isinstance(record, Broken)), None)
    if first:
        return Broken(first.line, " ".join([str(first), *more]))
    return NoTranscript(records[0].line, ". ".join([UNKNOWN_FORMAT, *more]))


def _log_format(fields: JsonObject) -> Format | None:
    return next((format for format in FORMATS if format.is_record(fields)), None)


def _document_format(fields: JsonObject) -> Format | None:
    """Tell a document's format.

    A list of messages is in the format of the first that is not a plain one.
    """
    format = next((format for format in FORMATS if format.is_document(fields)), None)
    if format is CHAT and isinstance(fields["messages"], list | Spool):
        items = (item for _, item in items_of(fields["messages"], 0) if isinstance(item, dict))
        return next((each for item in items for each in FORMATS if each.is_message(item)), CHAT)
    return format


def _records(values: Iterator[JsonValue | Broken]) -> Iterator[JsonValue | Broken]:
    """Transcripts, messages and events, taken out of the lists that may hold them."""
    try:
        for value in values:
            yield from [value] if isinstance(value, Broken) else _unwrapped(value)
    except Broken as broken:
        yield broken


def _unwrapped(record: JsonValue, depth: int = 0) -> Iterator[JsonValue]:
    line, value = record
    if isinstance(value, dict) and "messages" not in value:
        value = value.get("events", value)
    if not isinstance(value, list | Spool) or depth > 1:
        yield record
    elif any(_is_message(item) for _, item in items_of(value, line)):
        yield JsonValue(line, {"messages": value})
    else:
        for item in items_of(value, line):
            yield from _unwrapped(item, depth + 1)


def _is_event(fields: JsonObject) -> bool:
    return "event_type" in fields or "eventType" in fields or is_chained(fields)


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict) or "messages" in item:
        return False
    return "role" in item or any(format.is_message(item) for format in FORMATS)
