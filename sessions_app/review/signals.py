"""Signals: the things in a log that a reader should know of, found with no model. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b

from sessions_app.access.policy import Principal
from sessions_app.log.event import Event
from sessions_app.log.injected import split_text
from sessions_app.log.payloads import (
    AssistantMsg,
    ModelCall,
    RunEnded,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.payloads.records import ABANDONED
from sessions_app.log.tool_errors import tool_failed
from sessions_app.models import Role
from sessions_app.values import dumps

MAX_REMEMBERED = 50
"""Of open calls, and of answered ones."""


@dataclass(frozen=True)
class Signal:
    title: str
    one: str
    many: str
    needs: tuple[str, ...]
    """The types of event that a reader must be able to read."""
    weight: int = 1

    def is_for(self, principal: Principal) -> bool:
        """Tell whether they may know of it. An agent may not, or it could learn to avoid them."""
        return principal.role != Role.AGENT and principal.may_read(*self.needs)

    def words(self, count: int) -> str:
        return self.one if count == 1 else self.many.format(f"{count:,}")


_TOOLS = ("TOOL_CALL", "TOOL_RESULT")
_TALK = ("USER_MSG", "ASSISTANT_MSG")
FINDINGS = "findings"
SIGNALS = {
    # Someone has judged these two, so each weighs as much as three that merely describe.
    FINDINGS: Signal("Findings", "a finding", "{} findings", ("FINDING", "FINDING_DECIDED"), 3),
    "rated_down": Signal("Rated down", "its user rated it down", "", ("RUN_RATED",), 3),
    "failed_runs": Signal("Failed runs", "a run failed", "{} runs failed", ("RUN_ENDED",)),
    "tool_errors": Signal("Tool errors", "a tool failed", "{} tool calls failed", _TOOLS),
    "denials": Signal(
        "Denials", "a call was denied", "{} calls were denied", (*_TOOLS, "APPROVAL_DECIDED")
    ),
    "pushback": Signal("Pushback", "the user pushed back", "the user pushed back {} times", _TALK),
    # A person has such a conversation already, so it asks for no second reader.
    "hand_offs": Signal("Hand-offs", "a hand-off to a person", "{} hand-offs", ("TOOL_CALL",), 0),
    "repeats": Signal("Repeats", "a call was repeated", "{} calls were repeated", _TOOLS),
    "refusals": Signal("Refusals", "the model refused", "{} refusals", ("MODEL_CALL",)),
    "cut_replies": Signal("Cut replies", "a reply was cut off", "{} cut replies", ("MODEL_CALL",)),
    "model_errors": Signal(
        "Model errors", "a model call failed", "{} model calls failed", ("MODEL_CALL",)
    ),
    "unanswered_calls": Signal(
        "Unanswered calls", "a call was never answered", "{} unanswered calls", (*_TOOLS, *_TALK)
    ),
    "not_checked": Signal(
        "Not checked", "a monitor’s check failed", "{} checks failed", ("NOT_CHECKED",)
    ),
    "high_cost": Signal("High cost", "far dearer than usual", "", ("MODEL_CALL",)),
    "long": Signal("Long", "far longer than usual", "", ()),
}

_HAND_OFF = re.compile(
    r"hand_?(?:off|over)|escalat"
    r"|(?:transfer|connect|forward|route|talk|ask|contact|request).{0,12}"
    r"(?:human|operator|person|staff|support|live_?agent|representative|supervisor)",
    re.IGNORECASE,
)
_PUSHBACK = re.compile(
    r"\b(?:(?:that|this|it)(?:['’]s| is) (?:not (?:right|correct|true|what)|wrong|incorrect)"
    r"|not what i (?:asked|meant|wanted|said)|i (?:already|just) (?:said|told|gave)"
    r"|you(?:['’]re| are) (?:wrong|not listening)|why did you|i did(?:n['’]t| not) ask"
    r"|you (?:forgot|ignored|misunderstood|broke|did(?:n['’]t| not) (?:answer|read|listen|do))"
    r"|still (?:broken|wrong|failing|not working|does(?:n['’]t| not) work)"
    r"|did(?:n['’]t| not) (?:work|help)|unacceptable|ridiculous|useless|frustrat|disappoint"
    r"|(?:speak|talk) (?:to|with) (?:a |an |your )?(?:human|manager|supervisor|real person)"
    r"|request interrupted by user)",
    re.IGNORECASE,
)


@dataclass
class Detector:
    """Finds the signals in a session's events, given in order. It keeps digests, never words."""

    open_calls: dict[str, tuple[int, str]] = field(default_factory=dict)
    """By id, each call's `seq` and a digest of it."""
    answered: list[str] = field(default_factory=list)
    """Digests of this run's calls, each with its result."""
    denied: list[str] = field(default_factory=list)
    has_replied: bool = False
    user_spoke_at: int = 0

    def read(self, event: Event, *, is_aside: bool = False) -> Iterator[tuple[str, int]]:
        """Yield each signal that this event gives, with the `seq` that shows it."""
        if isinstance(event.body, AssistantMsg | ToolCall):
            self.has_replied = True
            for call_id, (seq, _) in list(self.open_calls.items()):
                if seq < self.user_spoke_at:
                    del self.open_calls[call_id]
                    yield "unanswered_calls", seq
        yield from ((name, event.seq) for name in self._signals(event, is_aside))

    def _signals(self, event: Event, is_aside: bool) -> Iterator[str]:
        match body := event.body:
            case UserMsg() if not is_aside:
                self.user_spoke_at = event.seq
                if self.has_replied and _PUSHBACK.search(split_text(body.text).own[:2000]):
                    yield "pushback"
            case ToolCall():
                self.open_calls[body.call_id] = event.seq, _digest(body.name, body.arguments)
                if len(self.open_calls) > MAX_REMEMBERED:
                    del self.open_calls[next(iter(self.open_calls))]
                is_escalation = body.name == "verdict" and body.arguments.get("verdict")
                if is_escalation == "escalate" or _HAND_OFF.search(body.name):
                    yield "hand_offs"
            case ToolResult():
                yield from self._of_result(event, body)
            case ModelCall(purpose="step", finish="refusal"):
                yield "refusals"
            case ModelCall(purpose="step", finish="length"):
                yield "cut_replies"
            case ModelCall(purpose="step") if body.error and body.finish != ABANDONED:
                yield "model_errors"
            case RunEnded():
                self.answered.clear()
                if body.status == "failed":
                    yield "failed_runs"
            case _ if event.event_type == "APPROVAL_DECIDED" and body:
                if event.payload["decision"] in ("denied", "expired"):
                    self.denied = [*self.denied, event.payload["call_id"]][-MAX_REMEMBERED:]
                    yield "denials"
            case _ if event.event_type == "NOT_CHECKED":
                yield "not_checked"

    def _of_result(self, event: Event, result: ToolResult) -> Iterator[str]:
        _, call = self.open_calls.pop(result.call_id, (0, ""))
        if result.call_id in self.denied:
            self.denied.remove(result.call_id)
        elif result.rules:
            yield "denials"
        if tool_failed(event):
            yield "tool_errors"
        # The same call with another result is a poll, or a test that was run again after a fix.
        if call and not event.redacted:
            if (exchange := _digest(call, result.text)) in self.answered:
                yield "repeats"
            else:
                self.answered = [*self.answered, exchange][-MAX_REMEMBERED:]


def _digest(*values: object) -> str:
    return blake2b(dumps(values).encode(), digest_size=6).hexdigest()
