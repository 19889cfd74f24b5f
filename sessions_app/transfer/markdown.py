"""An incident report. Whatever came from the log is set as code, so it can never be markup."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import orjson

from sessions_app.access.policy import Principal
from sessions_app.actions.ratings import RunRated
from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.forwarded import GATEWAY_REPLY, GATEWAY_REQUEST, is_in_models_place
from sessions_app.log.payloads import (
    AssistantMsg,
    Feedback,
    ModelCall,
    RunEnded,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.token_count import clip
from sessions_app.log.tool_errors import tool_failed
from sessions_app.log.withheld import Withheld
from sessions_app.models import Session
from sessions_app.transfer.selection import whole_log
from sessions_app.values import inert

MAX_SHOWN_CHARS = 20_000
MAX_NOTABLE = 100
_NOTABLE_TYPES = ("FEEDBACK", "ALERT", "WARNING", "APPROVAL_REQUESTED", "APPROVAL_DECIDED")


def write(principal: Principal, session: Session) -> Iterator[str]:
    overview = _Overview()
    for event in whole_log(principal, session):
        overview.add(event)
    paragraphs = (*_heading(session, overview), *overview.notable_list())
    yield from (f"{paragraph}\n\n" for paragraph in paragraphs)
    timeline = _timeline(session, whole_log(principal, session))
    yield from (f"{paragraph}\n\n" for paragraph in timeline)


@dataclass
class _Overview:
    first: Event | None = None
    last: Event | None = None
    types: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    cost: float = 0
    notable: list[str] = field(default_factory=list)
    more_notable: int = 0

    def add(self, event: Event) -> None:
        self.first, self.last = self.first or event, event
        self.types[event.event_type] += 1
        if isinstance(call := event.body, ModelCall):
            self.tokens += call.usage.input + call.usage.output if call.usage else 0
            self.cost += call.cost or 0
        if reason := _why_notable(event):
            if len(self.notable) < MAX_NOTABLE:
                self.notable.append(f"- {_caption(event)}: {_code(clip(reason, 200, ' … '))}")
            else:
                self.more_notable += 1

    def notable_list(self) -> list[str]:
        more = [f"- and {self.more_notable:,} more"] if self.more_notable else []
        lines = "\n".join(self.notable + more)
        return ["## Interventions and failures", lines] if lines else []


def _why_notable(event: Event) -> str:
    body = event.body
    if isinstance(body, ModelCall | RunEnded):
        return body.error or getattr(body, "flag", "")
    is_notable = event.event_type in _NOTABLE_TYPES or getattr(body, "is_error", False)
    is_notable |= tool_failed(event)
    return body.content() if body and is_notable else ""


def _heading(session: Session, overview: _Overview) -> list[str]:
    named = {"Title": session.title, "Agent": session.agent, "User": session.user}
    facts = {label: _code(value) for label, value in named.items() if value}
    if overview.first and overview.last:
        facts["Period"] = f"{_moment(overview.first)} to {_moment(overview.last)} (times are UTC)"
    facts["Events"] = f"{overview.types.total():,}"
    facts["Tool calls"] = f"{overview.types['TOOL_CALL']:,}"
    if calls := overview.types["MODEL_CALL"]:
        cost = f", ${overview.cost:,.4f}" if overview.cost else ""
        facts["Model calls"] = f"{calls:,}, with {overview.tokens:,} tokens reported{cost}"
    if session.last_seq:
        facts["Last hash"] = _code(bytes(session.last_hash).hex())
    listed = "\n".join(f"- **{label}:** {value}" for label, value in facts.items())
    return [f"# Session {_code(session.name)}", listed]


def _timeline(session: Session, events: Iterable[Event]) -> Iterator[str]:
    yield "## Timeline"
    run_id = None
    tools: dict[str, str] = {}
    for event in map(blobs.whole, events):
        if event.event_type in (GATEWAY_REQUEST, GATEWAY_REPLY):
            continue  # Bookkeeping: its messages are events of their own.
        body = event.body
        if event.run_id not in (None, run_id) and not isinstance(body, RunRated):
            run_id = event.run_id
            yield f"### Run {_code(run_id or '')}"
        if isinstance(body, ToolCall):
            tools[body.call_id] = body.name
        tool = tools.pop(body.call_id, "") if isinstance(body, ToolResult) else ""
        facts = _facts(event, tool)
        if is_in_models_place(session, event):
            facts.append(f"**written by {_code(event.actor)}, in the model's place**")
        yield " · ".join((_caption(event), *filter(None, facts)))
        yield from _blocks(event)


def _caption(event: Event) -> str:
    label = event.event_type.removesuffix("_MSG").replace("_", " ").strip().capitalize()
    if isinstance(event.body, Feedback) and event.body.order_id:
        label = "Standing order"
    return f"**{label}** · event {event.seq} · {_moment(event)}"


def _facts(event: Event, tool: str) -> list[str]:
    match body := event.body:
        case ToolCall():
            return [_code(body.name), _code(body.problem)]
        case ToolResult():
            outcome = {"refused": "not run", "unknown": "outcome unknown"}.get(body.outcome or "")
            return [_code(tool), outcome or ("failed" if tool_failed(event) else "")]
        case ModelCall():
            usage = f"{body.usage.input:,} in, {body.usage.output:,} out" if body.usage else ""
            return [_code(body.model), _code(body.purpose), usage, f"{body.latency_ms:,} ms"]
        case RunEnded():
            return [body.status, body.verdict.verdict if body.verdict else ""]
        case RunRated():
            rated = f"{_code(event.run_id or '')} {body.rating or 'unrated'}"
            return [rated, "by its user" if body.by_user else _code(event.actor)]
        case UserMsg():
            return [f"with {len(body.images)} image(s)" if body.images else ""]
        case AssistantMsg():
            return []
    is_by_a_person = event.actor.startswith(("user:", "token:"))
    return [f"by {_code(event.actor)}" if is_by_a_person else ""]


def _blocks(event: Event) -> list[str]:
    if isinstance(event, Withheld):
        return ["*Hidden from whoever made this report.*"]
    match body := event.body:
        case ToolCall():
            return [_block(body.raw_arguments) if body.raw_arguments else _json(body.arguments)]
        case AssistantMsg(thinking=[_, *_]):
            reasoning = "\n\n".join(piece.text for piece in body.thinking)
            return ["Reasoning:", _block(reasoning), "Answer:", _block(body.text)]
        case ModelCall():
            return [_block(body.error)] if body.error else []
        case RunEnded():
            reasons = [body.verdict.reason, *body.verdict.evidence] if body.verdict else []
            text = "\n".join(filter(None, (*reasons, body.flag, body.error)))
            return [_block(text)] if text else []
        case RunRated():
            return [_block(body.comment)] if body.comment else []
    if isinstance(words := event.payload.get("text"), str):
        return [_block(words)]
    return [_json(event.payload)] if event.payload else []


def _moment(event: Event) -> str:
    return f"{event.time:%Y-%m-%d %H:%M:%S}"


def _code(text: str) -> str:
    words = " ".join(inert(text).split())
    ticks = _ticks(words, at_least=1)
    pad = " " if "`" in words else ""
    return f"{ticks}{pad}{words}{pad}{ticks}" if words else ""


def _json(value: object) -> str:
    return _block(orjson.dumps(value, option=orjson.OPT_INDENT_2).decode(), "json")


def _block(text: str, language: str = "text") -> str:
    gap = f"\n[… cut from {len(text):,} characters; the events export has all of it …]\n"
    shown = inert(clip(text, MAX_SHOWN_CHARS, gap))
    fence = _ticks(shown, at_least=3)
    return f"{fence}{language}\n{shown}\n{fence}"


def _ticks(text: str, at_least: int) -> str:
    """More backticks than any run of them in the text."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
