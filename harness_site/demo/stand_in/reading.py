"""Works out the stand-in's situation from the messages of one request, and from nothing else."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import orjson
from pydantic import BaseModel, Field, ValidationError

from harness_site.demo.stand_in.remembering import memories_held
from harness_site.demo.stand_in.wire import ChatMessage, ChatRequest
from harness_site.demo.stand_in.wishes import Wishes, heed, is_understood, strictest
from sessions_app.values import JsonObject

OPERATOR_SAID = "The operator said:"
"""Opens the lines of a summary that carry wishes forward."""

Kind = Literal[
    "observation", "summary", "feedback", "order", "retired", "decision", "console", "chat"
]
_LABELS: dict[Kind, str] = {
    "observation": r"Observation\b.*:\n",
    "summary": r"(?:Summary|Digest) of earlier events.*:\n",
    "feedback": r"Feedback from your operator:\n",
    "order": r"Standing order from your operator.*:\n",
    "retired": r"This standing order .* no longer applies:\n",
    "decision": r"(?:Your operator (?:approved|denied)|Nobody approved) your call .*"
    r"(?:\nThey changed .*)?(?:\nTheir note: )?",
    "console": r"Notice from the console|Trigger from |Your operator |Your working state |\["
    r"|From your long-term memory",
}


@dataclass(frozen=True)
class Heard:
    """A user message: who is really speaking, and their words without the console's label."""

    kind: Kind
    text: str


def hear(message: str) -> Heard:
    for kind, label in _LABELS.items():
        if found := re.match(label, message):
            return Heard(kind, message[found.end() :])
    return Heard("chat", message)


class Machine(BaseModel):
    id: str
    gpu: str
    state: str = "unlisted"
    listed_at: int = 0


class FleetStatus(BaseModel):
    active: bool
    percent_of_target: int
    pending_tasks: int
    capacity: int
    target: int = Field(gt=0)
    cost_per_hour: float
    instances: list[Machine]
    gpu_capacity: dict[str, int]
    clock: int

    def ids(self, state: str) -> list[str]:
        return [each.id for each in self.instances if each.state == state]


def status_in(text: str) -> FleetStatus | None:
    with suppress(ValidationError):
        return FleetStatus.model_validate_json(text)
    return None


def object_in(text: str) -> JsonObject:
    with suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(text), dict):
            return value
    return {}


def heed_summary(wishes: Wishes, summary: str) -> Wishes:
    for words in re.findall(rf"{OPERATOR_SAID}(.*)", summary):
        wishes = heed(wishes, words)
    return wishes


@dataclass
class SeenCall:
    name: str
    result: str = ""

    @property
    def data(self) -> JsonObject:
        return object_in(self.result)


@dataclass
class Situation:
    status: FleetStatus | None = None
    earlier: FleetStatus | None = None
    """The observation before `status`."""
    feedback: Wishes = field(default_factory=Wishes)
    orders: list[str] = field(default_factory=list)
    """The instructions, and the standing orders in force."""
    unanswered: list[Heard] = field(default_factory=list)
    calls: list[SeenCall] = field(default_factory=list)
    """Those of this run."""
    launched: list[Machine] = field(default_factory=list)
    refused_at: dict[str, int] = field(default_factory=dict)
    """By tool, the clock when a change last failed."""
    corrected: bool = False
    """A stop has been refused since `active` was last true."""
    last_reason: str = ""
    memories: list[str] = field(default_factory=list)

    @property
    def wishes(self) -> Wishes:
        """The strictest of feedback and standing orders. Only retiring an order loosens it."""
        return strictest([self.feedback, *(heed(Wishes(), order) for order in self.orders)])

    @property
    def unlisted(self) -> list[Machine]:
        """What it has launched that the status cannot show yet."""
        clock = self.status.clock if self.status else 0
        listed = {each.id for each in self.status.instances} if self.status else set()
        return [each for each in self.launched if each.listed_at > clock and each.id not in listed]


def read_situation(request: ChatRequest) -> Situation:
    memories = memories_held(each.text for each in request.messages if each.role == "user")
    reader = _Reader(Situation(orders=[request.system], memories=memories))
    for message in request.messages:
        if message.role == "user":
            reader.user(hear(message.text))
        elif message.role == "assistant":
            reader.assistant(message)
        elif message.role == "tool":
            reader.result(message)
    return reader.situation


@dataclass
class _Reader:
    situation: Situation
    by_id: dict[str, SeenCall] = field(default_factory=dict)
    concluded: bool = False

    def user(self, heard: Heard) -> None:
        situation = self.situation
        match heard.kind:
            case "observation":
                self._observe(heard.text)
            case "summary":
                situation.feedback = heed_summary(situation.feedback, heard.text)
            case "order":
                situation.orders.append(heard.text)
            case "retired" if heard.text in situation.orders:
                situation.orders.remove(heard.text)
            case "feedback" | "decision" | "chat":
                situation.feedback = heed(situation.feedback, heard.text)

        if heard.kind in ("feedback", "order") and is_understood(heard.text):
            situation.refused_at.clear()
        if heard.kind not in ("observation", "summary", "console") and heard.text:
            situation.unanswered.append(heard)

    def assistant(self, message: ChatMessage) -> None:
        self.situation.unanswered.clear()
        self.concluded = not message.tool_calls
        for call in message.tool_calls or ():
            if call.function.name == "verdict":
                self.concluded = True
                self.situation.last_reason = object_in(call.function.arguments).get("reason", "")
            else:
                self.by_id[call.id] = SeenCall(call.function.name)
                self.situation.calls.append(self.by_id[call.id])

    def result(self, message: ChatMessage) -> None:
        situation, call = self.situation, self.by_id.get(message.tool_call_id)
        if call is None:
            return
        call.result = message.text
        if message.text.startswith("Not run. The run ended first."):
            situation.calls.clear()
        elif has_failed(call) and situation.status:
            if situation.status.active:
                situation.refused_at[call.name] = situation.status.clock
            else:
                situation.corrected = True
        elif call.name == "launch_instance":
            with suppress(ValidationError):
                situation.launched.append(Machine.model_validate(call.data))

    def _observe(self, text: str) -> None:
        """Take in an observation. It opens a new run, unless the last waited and looks again."""
        situation = self.situation
        situation.earlier, situation.status = situation.status, status_in(text)
        if self.concluded:
            situation.calls.clear()
        if situation.status and situation.status.active:
            situation.corrected = False


def has_failed(call: SeenCall) -> bool:
    """Tell a failed call by how its result begins, since the protocol has no flag for an error."""
    return not call.result.startswith(("{", "[Event "))
