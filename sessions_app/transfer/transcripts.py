"""Turns a transcript, of whichever format, into the events of a session."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from hashlib import sha256

from sessions_app.context.size import size_of_frame
from sessions_app.errors import Invalid
from sessions_app.llm.protocols.chat_completions import parse
from sessions_app.log.event import Draft, Event
from sessions_app.log.forwarded import SUB_AGENT_RUN
from sessions_app.log.packing import pack
from sessions_app.log.payloads import (
    AssistantMsg,
    Instructions,
    ModelCall,
    Notice,
    SystemAction,
    ToolCall,
    UserMsg,
)
from sessions_app.log.payloads.limits import Limits
from sessions_app.log.registry import Payload
from sessions_app.messages import ToolSpec
from sessions_app.transfer.formats.transcript import Message, Transcript, model_call
from sessions_app.transfer.json_file import Broken, blaming
from sessions_app.transfer.staging import StagedSession, as_user

LATER_SYSTEM_MESSAGE = "system"
"""The kind of notice that holds a system message from the middle of a transcript."""
MAX_INSTRUCTION_TOKENS = 1_000_000
_ADDED_BY_CLIENTS = ("<", "# AGENTS.md")
"""How the text begins that a coding agent adds as the user's. It makes a poor title."""


def stage(
    parts: Sequence[Transcript], staged: StagedSession, mark: str, *, label: str, actor: str
) -> None:
    """Add a transcript, and those of its sub-agents. Raises `Broken` at the first fault.

    Every id is made from `mark`, so that the same transcript gives the same events again.
    """
    main = next((part for part in parts if not part.sub_agent), parts[0])
    writer = _Writer(staged, main, mark, actor)
    for message in heapq.merge(*map(_prepared, parts), key=lambda each: each.time or 0):
        with blaming(message.line):
            writer.write(message)
    with blaming(main.line):
        writer.finish()
    if not writer.has_words:
        raise Broken(main.line, "No text and no call could be read, so the session was left out")
    named = [] if writer.has_own_ids and writer.first_words else [label]
    staged.title = main.title or " · ".join([*named, writer.first_words]).removesuffix(" · ")
    staged.user, staged.is_partial = as_user(main.user), bool(main.sub_agent)


def _prepared(transcript: Transcript) -> Iterator[Message]:
    """Give each message a time, and join reasoning with the words that it led to."""
    time, held = None, None
    for message in transcript.messages:
        time = message.time = message.time or time
        message.sub_agent = message.sub_agent or transcript.sub_agent
        match held and held.payloads, message.payloads:
            case [AssistantMsg(thinking=thought)], [AssistantMsg() as said, *rest] if held:
                joined = said.model_copy(update={"thinking": thought + said.thinking})
                step, reply = held.step or message.step, held.reply or held.key
                message = replace(message, payloads=[joined, *rest], step=step, reply=reply)
            case _ if held:
                yield held
        match message.payloads:
            case [AssistantMsg(text="", thinking=[_, *_], layout=None)]:
                held = message
            case _:
                held = None
                yield message
    if held:
        yield held


@dataclass
class _Thread:
    """Where the main agent stands, or one sub-agent."""

    run_id: str = ""
    steps: int = 0
    tokens: int = 0
    is_open: bool = False
    """Whether anything but the leading system messages has come."""
    prompts: list[str] = field(default_factory=list)
    tools: tuple[ToolSpec, ...] = ()
    is_replying: bool = False
    reply: str = ""
    step: Event | None = None


class _Writer:
    def __init__(self, staged: StagedSession, main: Transcript, mark: str, actor: str) -> None:
        self._staged, self._details, self._mark, self._actor = staged, main.details, mark, actor
        self._threads: dict[str, _Thread] = defaultdict(_Thread)
        self._call_ids = parse.CallIds()
        self._last = Message(main.line, [])
        self.has_own_ids = isinstance(main.identity, str)
        self.has_words = False
        self.first_words = ""

    def write(self, message: Message) -> None:
        self._last, thread = message, self._threads[message.sub_agent]
        payloads = message.payloads if self.has_own_ids else self._call_ids.pair(message.payloads)
        self._place_in_run(message, thread)
        self._note_step(message, thread)
        for place, payload in enumerate(payloads):
            if not isinstance(payload, Instructions):
                self._open(message, thread)
                self._add(payload, message, f"{message.key} {place}")
            elif not thread.is_open:
                thread.prompts += [payload.text] if payload.text or not payload.tools else []
                thread.tools += payload.tools
            elif payload.tools:
                text = payload.text or "\n\n".join(thread.prompts)
                self._add(_instructions(text, payload.tools), message, f"{message.key} {place}")
            else:
                notice = Notice(text=payload.text, kind=LATER_SYSTEM_MESSAGE)
                self._add(notice, message, f"{message.key} {place}")

    def finish(self) -> None:
        for sub_agent, thread in self._threads.items():
            self._open(replace(self._last, sub_agent=sub_agent), thread)

    def _place_in_run(self, message: Message, thread: _Thread) -> None:
        """Set the thread's run for this message.

        A sub-agent is one run, and so is a transcript with no id. Else each answer is one.
        """
        is_asked = bool(message.payloads) and isinstance(message.payloads[0], UserMsg)
        if message.sub_agent:
            thread.run_id = SUB_AGENT_RUN + self._id(message.sub_agent)
        elif not self.has_own_ids:
            thread.run_id = self._mark
        elif not thread.run_id or (is_asked and thread.steps):
            thread.run_id, thread.steps = self._id("run", message.key if thread.run_id else ""), 0

    def _note_step(self, message: Message, thread: _Thread) -> None:
        """Log the model call with which a reply begins. An agent's history has one for each."""
        is_reply = any(isinstance(each, AssistantMsg | ToolCall) for each in message.payloads)
        if message.reply:
            begins = message.reply != thread.reply and (message.step or not thread.is_replying)
        else:
            begins = message.step or (is_reply and not thread.is_replying)
        thread.is_replying = is_reply or (thread.is_replying and not message.payloads)
        if not begins:
            return
        thread.reply, thread.step = message.reply, None
        thread.steps += 1
        if step := message.step or (model_call() if self._staged.agent else None):
            self._open(message, thread)
            step = step.model_copy(update={"step": thread.steps, "estimate": thread.tokens})
            thread.step = self._add(step, message, f"{message.reply or message.key} step")

    def _open(self, message: Message, thread: _Thread) -> None:
        if thread.is_open:
            return
        thread.is_open = True
        if self._details and not message.sub_agent:
            self._add(SystemAction(action="imported", details=self._details), message, "details")
        if thread.prompts or thread.tools:
            self._add(_instructions("\n\n".join(thread.prompts), thread.tools), message, "prompt")

    def _add(self, payload: Payload, message: Message, key: str) -> Event:
        staged, thread = self._staged, self._threads[message.sub_agent]
        event_id = f"{self._mark}-{len(staged.events) + 1}"
        if self.has_own_ids:
            event_id = self._id(message.sub_agent, key)
        is_reply = isinstance(payload, AssistantMsg | ToolCall)
        cause = thread.step if is_reply else None
        draft = Draft(payload, event_id, cause, run_id=thread.run_id, occurred_at=message.time)
        is_agents = staged.agent and (is_reply or isinstance(payload, ModelCall))
        event = pack(draft, f"agent:{staged.agent}" if is_agents else self._actor)
        staged.add(event)
        thread.tokens += event.tokens
        if message.time and not staged.created_at:
            staged.created_at = datetime.fromtimestamp(message.time / 1e9, UTC)
        self._note_words(payload, event)
        return event

    def _note_words(self, payload: Payload, event: Event) -> None:
        text = getattr(payload, "text", "")
        held = (getattr(payload, name, None) for name in ("name", "images", "thinking"))
        self.has_words = self.has_words or bool(text.strip()) or any(held)
        if lost := text.count(parse.NOT_KEPT):
            self._staged.notes["An attachment was not kept; a note stands for it."] += lost
        is_added = self.has_own_ids and text.startswith(_ADDED_BY_CLIENTS)
        if isinstance(payload, UserMsg) and not (self.first_words or is_added):
            self.first_words = event.payload["text"].strip()[:200]

    def _id(self, *keys: str) -> str:
        return sha256(repr((self._mark, *keys)).encode()).hexdigest()[:24]


def _instructions(text: str, tools: tuple[ToolSpec, ...]) -> Instructions:
    """Make the instructions, with a cap that leaves room for the conversation beside them."""
    instructions = Instructions(text=text, tools=tools)
    needed = size_of_frame(instructions).ceiling
    if needed > MAX_INSTRUCTION_TOKENS:
        raise Invalid(f"Instructions and tools may take {MAX_INSTRUCTION_TOKENS:,} tokens at most")
    if 2 * needed <= instructions.limits.max_tokens:
        return instructions
    return Instructions(text=text, tools=tools, limits=Limits(max_tokens=2 * needed))
