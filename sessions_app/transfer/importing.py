"""Imports a file: tells its format, and stores every session of it that is whole."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from sessions_app.errors import Refusal
from sessions_app.log.audit import audit
from sessions_app.log.files.scratch import Scratch, Spool
from sessions_app.transfer.chained_events import ChainedSession, is_chained
from sessions_app.transfer.json_file import Broken, JsonValue, blaming, items_of, read_values
from sessions_app.transfer.plain_events import PlainSession, session_of
from sessions_app.transfer.staging import ImportedSession, StagedSession
from sessions_app.transfer.transcripts import read_transcript
from sessions_app.values import JsonObject

MAX_BROKEN_IN_A_ROW = 100
UNKNOWN_FORMAT = (
    "Expected a list of messages, an object with `messages`, a message with a `role`, or an "
    "event with an `event_type`"
)


@dataclass(frozen=True)
class Note:
    """Something that was imported, but not as the file had it."""

    text: str
    times: int


Outcome = ImportedSession | Broken | Note


def import_file(
    read: Callable[[int], bytes],
    filename: str,
    *,
    actor: str,
    on_stored: Callable[[int], None] = lambda count: None,
) -> Iterator[Outcome]:
    """Import as far as the caller iterates. `on_stored` is told of each batch of events."""
    notes: Counter[str] = Counter()
    with closing(Scratch()) as scratch:
        sorter = _Sorter(scratch, label=PurePath(filename).stem[:30], actor=actor)
        for found in sorter.sessions(read_values(read, scratch)):
            if isinstance(found, Broken):
                yield found
                continue
            line, staged = found
            try:
                stored = staged.store(on_stored)
                if stored.added:
                    file = PurePath(filename).name[:200]
                    audit(actor, "import.stored", stored.name, file=file, events=stored.added)
                yield stored
                notes += staged.notes
            except Refusal as refusal:
                yield Broken(line, str(refusal))
            staged.events.discard()
    yield from (Note(text, times) for text, times in notes.items())


Found = tuple[int, StagedSession] | Broken


@dataclass
class _Chain:
    """An exported session whose lines are being read. It has no `reader` once one is broken."""

    name: Any
    reader: ChainedSession | None
    line: int


class _Sorter:
    """Sorts a file's values into sessions."""

    def __init__(self, scratch: Scratch, *, label: str, actor: str) -> None:
        self._scratch, self._label, self._actor = scratch, label, actor
        self._chain: _Chain | None = None
        self._loose_messages: Spool[JsonValue] = Spool(scratch)
        self._plain: dict[str, tuple[int, PlainSession | None]] = {}
        self._unreadable: int | None = None
        """The first line that could have belonged to any session of the file."""

    def sessions(self, values: Iterator[JsonValue | Broken]) -> Iterator[Found]:
        is_empty, broken_in_a_row = True, 0
        for record in _records(values):
            is_empty = False
            try:
                yield from self._take(record)
                broken_in_a_row = 0
            except Broken as broken:
                yield broken
                broken_in_a_row += 1
                if broken_in_a_row == MAX_BROKEN_IN_A_ROW:
                    cause = f"After {broken_in_a_row} broken lines in a row, the rest was not read"
                    yield Broken(broken.line, cause)
                    return
        if is_empty:
            yield Broken(1, "The file holds no messages and no events")
        yield from self._end_chain()
        yield from self._end_loose()

    def _take(self, record: JsonValue | Broken) -> Iterator[Found]:
        match record:
            case JsonValue(line, {"messages": _}):
                yield line, self._transcript(record)
            case JsonValue(line, dict(fields)) if is_chained(fields):
                yield from self._take_chained(line, fields)
            case JsonValue(line, {"event_type": _} | {"eventType": _} as fields):
                self._take_plain(line, fields)
            case JsonValue(line, {"role": _}):
                self._take_loose(record)
            case _:
                self._unreadable = self._unreadable or record.line
                raise record if isinstance(record, Broken) else Broken(record.line, UNKNOWN_FORMAT)

    def _transcript(self, record: JsonValue) -> StagedSession:
        label = f"{self._label}:{record.line}"
        return read_transcript(record, self._scratch, label=label, actor=self._actor)

    def _take_chained(self, line: int, fields: JsonObject) -> Iterator[Found]:
        if self._chain is None or self._chain.name != fields["session"] or "about" in fields:
            yield from self._end_chain()
            self._chain = _Chain(fields["session"], None, line)
            with blaming(line):
                self._chain.reader = ChainedSession(fields, self._scratch)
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
            if reader:
                reader.read(fields)
        self._plain[key] = first, reader

    def _take_loose(self, message: JsonValue) -> None:
        try:
            with blaming(message.line):
                self._loose_messages.append(message)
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
            try:
                yield 1, self._transcript(JsonValue(1, {"messages": self._loose_messages}))
            except Broken as broken:
                yield broken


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


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and "role" in item and "messages" not in item
