"""Codex's session files, under `~/.codex/sessions`: Responses items among records of its own."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from sessions_app.llm.protocols.responses.parse import is_from_model
from sessions_app.log.files.scratch import Spool
from sessions_app.log.payloads import SystemAction, ToolResult
from sessions_app.transfer.formats import chat, responses
from sessions_app.transfer.formats.transcript import (
    BOOKKEEPING,
    Message,
    Reading,
    Transcript,
    expecting,
    model_call,
    picked,
    time_of,
)
from sessions_app.transfer.json_file import Broken, JsonValue
from sessions_app.values import JsonObject

MAX_WAITING = 1_000
"""How many messages wait for the usage of the reply that they begin with."""

_TYPES = ("session_meta", "response_item", "event_msg", "turn_context")
_ACTIONS = {
    "compacted": "The client compacted its history",
    "turn_aborted": "The turn was interrupted",
    "thread_rolled_back": "The client took back its last turns",
}
# A result has no flag. Each generation of the shell tool has put the exit code in its own place.
_FAILURE = re.compile(
    r"(?:[\w ]{1,30}: [^\n]*\n){0,3}(?:Process exited with code|Exit code:) (?!0\b)"
    r"|Script failed|apply_patch verification failed"
    r'|\{"output":.*"metadata":\{"exit_code":(?!0\b)',
    re.DOTALL,
)


def is_record(record: JsonObject) -> bool:
    return record.get("type") in _TYPES and isinstance(record.get("payload"), dict)


def read(records: JsonValue, reading: Reading) -> Iterator[Transcript]:
    threads: list[_Thread] = []
    for line, record in records.value:
        with expecting(line, "A record"):
            is_copy = bool(threads) and threads[-1].is_copy(record)
            if record["type"] == "session_meta" and not is_copy:
                threads.append(_Thread(line, record["payload"], Spool(reading.scratch)))
            elif is_copy:
                reading.notes[BOOKKEEPING] += 1
            elif threads:
                threads[-1].add(line, record)
        if not threads:
            raise Broken(line, "A Codex session begins with its `session_meta`, which is missing")
    for thread in threads:
        with expecting(thread.line, "`session_meta`"):
            yield thread.transcript(reading.notes)


@dataclass
class _Thread:
    line: int
    meta: JsonObject
    records: Spool[JsonValue]
    title: str = ""

    def is_copy(self, record: JsonObject) -> bool:
        """A sub-agent's or a fork's file begins with records of the thread that it came from."""
        if record["type"] == "session_meta":
            return record["payload"]["id"] in picked(self.meta, "id", "forked_from_id").values()
        return bool(
            record.get("ordinal", 0) < (self.meta.get("subagent_history_start_ordinal") or 0)
        )

    def add(self, line: int, record: JsonObject) -> None:
        if record["type"] == "event_msg":
            self.title = str(record["payload"].get("thread_name") or self.title)
        self.records.append(JsonValue(line, record))

    def transcript(self, notes: Counter[str]) -> Transcript:
        own, parent = str(self.meta["id"]), self.meta.get("parent_thread_id")
        match self.meta.get("source"):
            case {"subagent": {"thread_spawn": {"parent_thread_id": str(spawner)}}}:
                parent = spawner
        return Transcript(
            self.line,
            "codex",
            str(self.meta.get("session_id") or parent) if parent else own,
            _Reader(own, notes).messages(self.records),
            title=self.title,
            details=picked(self.meta, "cwd", "originator", "cli_version", "git"),
            sub_agent=own if parent else "",
        )


@dataclass
class _Reader:
    thread: str
    notes: Counter[str]
    model: str = ""
    waiting: list[Message] = field(default_factory=list)
    """The latest reply and its results, until its usage has come."""
    failures: set[str] = field(default_factory=set)
    total: object = None
    is_replying: bool = False

    def messages(self, records: Spool[JsonValue]) -> Iterator[Message]:
        for number, (line, record) in enumerate(records):
            with expecting(line, "A record"):
                message = self._message(line, record)
                if message is None:
                    continue
                message.time, message.key = time_of(record), f"{self.thread} {number}"
            if message.step or len(self.waiting) == MAX_WAITING:
                yield from self.waiting
                self.waiting = []
            self.waiting.append(message)
        yield from self.waiting

    def _message(self, line: int, record: JsonObject) -> Message | None:
        payload = record.get("payload") or {}
        kind = payload.get("type") if record["type"] == "event_msg" else record["type"]
        if kind == "response_item":
            return self._item(line, payload)
        if kind in _ACTIONS:
            details = picked(payload, "message", "reason", "num_turns")
            return Message(line, [SystemAction(action=_ACTIONS[kind], details=details)])
        error = payload if kind == "error" else kind == "task_complete" and payload.get("error")
        if error:
            self.is_replying = False
            return Message(line, [], step=model_call(self.model, error=str(error["message"])))
        self._note_facts(str(kind), payload)
        self.notes[BOOKKEEPING] += 1
        return None

    def _item(self, line: int, item: JsonObject) -> Message:
        item = {key: value for key, value in item.items() if key not in ("author", "recipient")}
        message = responses.read_message(line, item, self.notes)
        was_replying, self.is_replying = self.is_replying, is_from_model(item)
        if self.is_replying and not was_replying:
            message.step = model_call(self.model)
        match message.payloads:
            case [ToolResult(call_id=call_id, text=text), *_]:
                if call_id in self.failures or _FAILURE.match(text):
                    message.payloads = chat.failed(message.payloads)
                self.failures.discard(call_id)
        return message

    def _note_facts(self, kind: str, payload: JsonObject) -> None:
        match kind, payload:
            case "turn_context", {"model": str(model)}:
                self.model = model
            case "item_completed", {"item": {"status": "failed" | "declined", "id": str(call_id)}}:
                self.failures.add(call_id)
            case _, {"success": False, "call_id": str(call_id)}:
                self.failures.add(call_id)
            case "token_usage_record", {"usage": usage, "thread_token_usage": total}:
                self._count(usage, total)
            case "token_count", {"info": {"last_token_usage": usage, "total_token_usage": total}}:
                self._count(usage, total)

    def _count(self, usage: JsonObject, total: object) -> None:
        """Usage is reported more than once, and is new only if the total has changed."""
        first = self.waiting[0] if self.waiting else None
        if total != self.total and first and first.step and not first.step.usage:
            first.step = model_call(self.model, usage, error=first.step.error)
        self.total = total
