"""Claude Code's session files, under `~/.claude/projects`.

Each line is a record, and those with a `uuid` form a tree. A reply has a record for each block.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sessions_app.log.files.scratch import Lookup, Spool
from sessions_app.log.payloads import SystemAction
from sessions_app.transfer.formats import chat
from sessions_app.transfer.formats.transcript import (
    BOOKKEEPING,
    OFF_BRANCH,
    Message,
    Reading,
    Transcript,
    expecting,
    model_call,
    picked,
    time_of,
)
from sessions_app.transfer.json_file import JsonValue, first_of
from sessions_app.values import JsonObject

_TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
"""The types of record that name a session, the weakest first, each with its key."""
_FINISHES = {"max_tokens": "length", "refusal": "refusal"}
_READ = ("type", "uuid", "timestamp", "message", "isApiErrorMessage", "subtype", "content")


def is_record(record: JsonObject) -> bool:
    is_of_a_session = "sessionId" in record or {"uuid", "session_id"} <= record.keys()
    is_early = record.get("type") in ("summary", "file-history-snapshot")
    return isinstance(record.get("type"), str) and (is_of_a_session or is_early)


def read(records: JsonValue, reading: Reading) -> Iterator[Transcript]:
    threads: dict[tuple[str, str], _Thread] = {}
    titles: list[JsonObject] = []
    for line, record in records.value:
        with expecting(line, "A record"):
            if record["type"] in _TITLES:
                titles = [*titles[-99:], record]
            elif "uuid" in record or record["type"] == "api-request-shape":
                key = (str(record.get("sessionId") or record.get("session_id")), _agent_of(record))
                if key not in threads:
                    threads[key] = _Thread(reading, line)
                threads[key].add(line, record)
            else:
                reading.notes[BOOKKEEPING] += 1
    for (session, sub_agent), thread in sorted(threads.items()):
        if thread.has_messages:
            yield Transcript(
                thread.line,
                "claude-code",
                session,
                thread.messages(),
                title=thread.title_among(titles, session),
                details=thread.details,
                sub_agent=sub_agent,
            )


def _agent_of(record: JsonObject) -> str:
    named = record.get("agentId") or record.get("parent_tool_use_id")
    return str(named or ("sidechain" if record.get("isSidechain") else ""))


@dataclass
class _Thread:
    """The records of a session's main agent, or of one sub-agent."""

    reading: Reading
    line: int
    details: JsonObject = field(default_factory=dict)
    has_messages: bool = False

    def __post_init__(self) -> None:
        scratch = self.reading.scratch
        self._records: Spool[tuple[int, str, JsonObject]] = Spool(scratch)
        self._parents: Lookup[str] = Lookup(scratch)
        self._last_of_reply: Lookup[JsonObject] = Lookup(scratch)
        self._frame: JsonValue | None = None
        self._last = self._reply = ""
        self._request: object = None

    def add(self, line: int, record: JsonObject) -> None:
        if record["type"] == "api-request-shape" and not self._frame:
            self._frame = JsonValue(line, record["shape"])
            return
        if "uuid" not in record or self._parents.get(uuid := str(record["uuid"])) is not None:
            self.reading.notes[BOOKKEEPING] += 1
            return
        parent = record.get("parentUuid", self._last) or record.get("logicalParentUuid") or ""
        is_root = not parent and _is_a_prompt(record) and not _agent_of(record)
        is_known = self._parents.get(str(parent)) is not None
        self._parents.put(uuid, "" if is_root else str(parent) if is_known else self._last)
        self._last = uuid
        self.details = self.details or picked(record, "cwd", "gitBranch", "version")
        self.has_messages |= "message" in record

        kept = picked(record, *_READ) | {"is_prompt": _is_a_prompt(record)}
        if (attachment := record.get("attachment") or {}).get("type") == "queued_command":
            kept["message"] = {"role": "user", "content": attachment["prompt"]}
        if record["type"] == "assistant":
            self._note_reply(uuid, record)
        self._records.append((line, self._reply, kept))

    def _note_reply(self, uuid: str, record: JsonObject) -> None:
        """Keep the latest record of each reply, since only the last has its whole usage."""
        message = record["message"]
        request = (message.get("id") or uuid, record.get("requestId"), record.get("requestRef"))
        if request != self._request:
            self._request, self._reply = request, uuid
        self._last_of_reply.put(self._reply, picked(message, "model", "usage", "stop_reason"))

    def title_among(self, titles: list[JsonObject], session: str) -> str:
        """Pick this session's title from a file's records of titles.

        A `summary` may be of another file's session, and then names a record of that one.
        """
        own = [
            each
            for each in titles
            if each.get("sessionId", session) == session
            and self._parents.get(str(each.get("leafUuid", self._last))) is not None
        ]
        own.sort(key=lambda each: list(_TITLES).index(each["type"]))
        return str(own[-1].get(_TITLES[own[-1]["type"]]) or "") if own else ""

    def messages(self) -> Iterator[Message]:
        """Follow the live branch. Only a prompt begins another: parallel results fork, too."""
        kept: Lookup[bool] = Lookup(self.reading.scratch)
        uuid: str | None = self._last
        while uuid:
            kept.put(uuid, True)
            uuid = self._parents.get(uuid)
        if self._frame:
            with expecting(self._frame.line, "A request's shape"):
                yield Message(self.line, chat.frame_of(self._frame.value, self.reading.notes))
        for line, reply, record in self._records:
            if not kept.get(uuid := str(record.get("uuid"))):
                if record["is_prompt"] or not kept.get(self._parents.get(uuid) or ""):
                    self.reading.notes[OFF_BRANCH if "message" in record else BOOKKEEPING] += 1
                    continue
                kept.put(uuid, True)
            with expecting(line, "A record"):
                if message := self._message(line, reply, record):
                    message.time, message.key = time_of(record), uuid
                    yield message
                else:
                    self.reading.notes[BOOKKEEPING] += 1

    def _message(self, line: int, reply: str, record: JsonObject) -> Message | None:
        if record.get("subtype") == "compact_boundary":
            return Message(line, [SystemAction(action="The client compacted its history")])
        if "message" not in record:
            return None
        said = {"role": record["type"]} | picked(record["message"], "role", "content")
        payloads = chat.payloads_of(said, self.reading.notes)
        if record["type"] != "assistant":
            return Message(line, payloads)
        facts = self._last_of_reply.get(reply) or {}
        if record.get("isApiErrorMessage"):
            return Message(line, [], step=model_call(error=payloads[0].content()), reply=reply)
        finish = _FINISHES.get(facts.get("stop_reason", ""), "stop")
        step = model_call(facts.get("model"), facts.get("usage"), finish=finish)
        return Message(line, payloads, step=step, reply=reply)


def _is_a_prompt(record: JsonObject) -> bool:
    if record["type"] != "user" or record.get("isMeta") or record.get("isCompactSummary"):
        return False
    return first_of(record["message"].get("content")).get("type") != "tool_result"
