"""Calls an HTTP tool outside any run, and shows its answer as the model would read it."""

from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from agents_app.definition.arguments import mistake_in
from agents_app.definition.tools import ToolDefinition
from agents_app.models import Agent
from agents_app.setup.agent_file import agent_file_from
from agents_app.setup.checks import misplaced_argument
from agents_app.setup.known_secrets import register_secrets_of
from agents_app.setup.secret_guard import refuse_overreach
from agents_app.tools.http import http_tool
from agents_app.tools.tool import Invocation, Outcome, invoke
from sessions_app.context.entries import IMAGE_TOKENS, Entry, entry_for
from sessions_app.errors import Conflict, Invalid
from sessions_app.llm.connections import read_spec, request_room
from sessions_app.log.audit import audit
from sessions_app.log.event import Draft
from sessions_app.log.packing import MAX_PAYLOAD_CHARS, pack
from sessions_app.log.payloads import Observation, ToolResult
from sessions_app.log.token_count import estimate
from sessions_app.masking import vault
from sessions_app.values import JsonObject, dumps

MAX_SECONDS = 60


class Unconfirmed(Conflict):
    """The tool may change something, and the caller has not said that it may."""

    code = "confirmation_required"


@dataclass(frozen=True)
class Trial:
    text: str
    """What the model would read."""
    tokens: int
    is_error: bool
    may_have_acted: bool
    """The tool is not a read, and its answer was lost."""
    shortened: str
    """Why that is less than the tool answered, if it is."""
    answer_tokens: int
    schema_tokens: int
    """What its name, description and parameters add to every request."""
    latency_ms: int
    images: int = 0
    """How many images the answer has, beside the text."""


def try_tool(
    agent: Agent, table: JsonObject, arguments: JsonObject, *, confirmed: bool, actor: str
) -> Trial:
    """Call a tool, which need not be saved. No rule applies, and nothing enters the agent's log."""
    definition = _validated(agent, table)
    tool = http_tool(definition)
    if mistake := mistake_in(tool.spec, arguments):
        raise Invalid(mistake)
    host = urlsplit(definition.url or "").hostname
    if tool.effect != "read" and not confirmed:
        raise Unconfirmed(
            f"{definition.name} is a {tool.effect} tool, and a test really sends a "
            f"{definition.method} to {host}. No rule or approval applies, and nothing undoes it."
        )
    details = {"tool": definition.name, "effect": tool.effect, "server": host}
    audit(actor, "settings.tool_tested", agent.name, **details)
    outcome = invoke(tool, Invocation(agent, agent.main_session, arguments))
    entry = _as_read(agent, definition, outcome)
    return Trial(
        text=entry.message.text,
        tokens=entry.tokens + IMAGE_TOKENS * len(outcome.images),
        is_error=outcome.is_error,
        may_have_acted=outcome.interrupted and tool.effect != "read",
        shortened=entry.clipped,
        answer_tokens=estimate(outcome.text),
        schema_tokens=estimate(dumps({"type": "function", "function": tool.spec.model_dump()})),
        latency_ms=outcome.latency_ms or 0,
        images=len(outcome.images),
    )


def _validated(agent: Agent, table: JsonObject) -> ToolDefinition:
    """Validate a tool's table with the checks that saving it would run."""
    if "python" in table:
        raise Invalid("Only an HTTP tool can be tested.")
    definition = {"model": agent.definition.model, "instructions": "-", "tools": [table]}
    file = agent_file_from({"agents": {agent.name: definition}})
    refuse_overreach(file)
    register_secrets_of(file.agents[agent.name])
    tool = file.agents[agent.name].tools[0]
    if tool not in agent.definition.tools and (problem := misplaced_argument(tool)):
        raise Invalid(f"parameters: {problem}")
    vault.refuse_lost(f"the tool {tool.name}", vault.lost_in(tool.model_dump()))
    return tool.model_copy(update={"timeout": min(tool.timeout, MAX_SECONDS)})


def _as_read(agent: Agent, tool: ToolDefinition, outcome: Outcome) -> Entry:
    definition = agent.definition
    answer: JsonObject = {key: getattr(outcome, key) for key in ("text", "selected", "is_error")}
    observes = definition.observe == tool.name
    body = Observation(source=tool.name, **answer) if observes else ToolResult(call_id="", **answer)
    # All of it inline, so that no blob is written.
    event = pack(Draft(body, keep_keys=tool.keep_keys, inline_chars=MAX_PAYLOAD_CHARS), agent.actor)
    limits = definition.context.within(request_room(read_spec(definition.model)))
    entry = entry_for(replace(event, seq=agent.main_session.last_seq + 1), limits)
    assert entry is not None
    return entry
