"""Decides which of its servers' tools an agent is offered, and on what terms."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import islice

from django.db import connection

from agents_app.definition.tools import McpServer
from agents_app.models import Run
from agents_app.runs.instructions import instructions_for
from agents_app.runs.model_choice import model_of
from agents_app.tools.mcp.listing import ListedMcpTool
from agents_app.tools.mcp.naming import loose_guards, loose_names
from agents_app.tools.mcp.pool import Endpoint, close_connections
from agents_app.tools.mcp.refused import without_refused
from agents_app.tools.mcp.wire import Failure
from agents_app.tools.tool import Tool
from sessions_app.context.size import size_of_frame, size_of_text
from sessions_app.log.payloads import Instructions
from sessions_app.log.read import head_seq, read_backwards
from sessions_app.messages import ToolSpec
from sessions_app.warnings import warn
from sessions_app.work.bulkheads import take_share

MAX_TOOLS = 128
"""The most that providers take in one request."""


@dataclass(frozen=True)
class OfferedTools:
    endpoint: Endpoint
    names: list[str]
    """All that the server has, whether or not the agent gets them."""
    specs: list[ToolSpec]
    is_down: bool = False


def server_tools(run: Run, declared: Mapping[str, Tool]) -> dict[str, Tool]:
    """Ask the agent's servers for their tools. Whatever is amiss becomes a warning."""
    definition = run.agent.definition
    close_connections(run.agent.name, keep=[server.name for server in definition.mcp])
    if not definition.mcp:
        return {}
    assert not connection.in_atomic_block, "No transaction may span a network call."

    take_share(*map(_name_of, definition.mcp))
    folder = next(iter(definition.folders), None)
    endpoints = [
        Endpoint(run.agent.name, server, folder if server.command else None)
        for server in definition.mcp
    ]
    with ThreadPoolExecutor(len(endpoints)) as threads:
        answers = list(threads.map(_listing, endpoints))
    offers = [_offer(run, *each) for each in zip(endpoints, answers, strict=True)]

    known = [*declared, *(name for offer in offers for name in offer.names)]
    down = [offer.endpoint.server for offer in offers if offer.is_down]
    tools = [tool for offer in offers for tool in _guarded(run, offer, known, down)]
    # In an order of our own, so that a server that shuffles its list does not spoil prompt caches.
    fitting = sorted(_fitting(run, declared, tools), key=lambda tool: tool.spec.name)
    return {tool.spec.name: tool for tool in fitting}


def _name_of(server: McpServer) -> str:
    return f"the MCP server {server.name}"


def _listing(endpoint: Endpoint) -> dict[str, ListedMcpTool] | Failure:
    try:
        return endpoint.list_tools()
    except Failure as failure:
        return failure


def _offer(
    run: Run, endpoint: Endpoint, answer: dict[str, ListedMcpTool] | Failure
) -> OfferedTools:
    server, observe = endpoint.server, run.agent.definition.observe
    if isinstance(answer, Failure):
        text = f"The MCP server {server.name} is down. {answer}".strip()
        warn(run.session, f"mcp-down:{server.name}", text, run_id=run.id)
        # Its tools stay as the session last saw them, and each call tries the server again.
        specs = {spec.name: spec for spec in _last_seen(run, server)}
        if observe and server.offers(observe):
            specs.setdefault(observe, ToolSpec(name=observe))
        return OfferedTools(endpoint, list(specs), list(specs.values()), is_down=True)

    wanted = [listed for name, listed in answer.items() if server.offers(name)]
    if faults := [f"{each.spec.name}: {each.problem}." for each in wanted if each.problem]:
        _warn_once(run, f"MCP tools with invalid schemas are left out. {' '.join(faults[:10])}")
    return OfferedTools(endpoint, list(answer), [each.spec for each in wanted if not each.problem])


def _guarded(
    run: Run, offer: OfferedTools, known: list[str], down: list[McpServer]
) -> Iterator[Tool]:
    """Yield a server's tools. A misspelt guard fails closed: those that it may have meant ask."""
    definition, server = run.agent.definition, offer.endpoint.server
    others_down = [other for other in down if other is not server]
    guards = list(loose_guards(definition, server, known, others_down))
    problems = list(dict.fromkeys([*guards, *loose_names(definition, server, known)]))[:10]
    if guards:
        problems.append("Until that is mended, its tools ask unless a rule decides.")
    if problems and not offer.is_down:
        _warn_once(run, f"MCP server {server.name}: {' '.join(problems)}")

    for spec in offer.specs:
        tool = _tool(offer.endpoint, spec)
        if guards and spec.name != definition.observe:
            why = f"A setting that should guard {server.name} matches nothing. {guards[0]}"
            tool = replace(tool, effect="destructive", why_ask=why)
        yield tool


def _last_seen(run: Run, server: McpServer) -> list[ToolSpec]:
    """Return the server's tools from the latest logged instructions that have any.

    `harness apply` logs instructions without asking any server, so the very latest may have none.
    """
    logged = read_backwards(
        run.session, head_seq(run.session), page_size=4, event_type=Instructions.event_type
    )
    for event in islice(logged, 20):
        if specs := [spec for spec in event.as_a(Instructions).tools if server.offers(spec.name)]:
            return specs
    return []


def _tool(endpoint: Endpoint, spec: ToolSpec) -> Tool:
    server = endpoint.server
    effect = server.effect_of(spec.name)
    tool = Tool(
        spec,
        effect or "destructive",
        lambda invocation: endpoint.call(spec.name, invocation.arguments),
        # Only a backstop: the connection times each stage, and knows whether the call was sent.
        timeout=4 * (server.start_timeout + server.timeout) + 60,
        keep_keys=server.keep_keys,
        server=_name_of(server),
    )
    unset = f"This tool's effect is not set. Give it in `effects` of the MCP server {server.name}."
    return tool if effect else replace(tool, why_ask=unset)


def _fitting(run: Run, declared: Mapping[str, Tool], tools: list[Tool]) -> list[Tool]:
    """Keep the tools whose schemas the model takes, and that fit in half of the room left."""
    definition = run.agent.definition
    frame = instructions_for(definition, model_of(definition, run.session), declared)
    tools = without_refused(run, frame.model, tools)
    room = allowance = (frame.limits.max_tokens - size_of_frame(frame).ceiling) // 2
    fitting: list[Tool] = []
    left_out = []
    for tool in sorted(tools, key=lambda t: (t.spec.name != definition.observe, t.spec.name)):
        tokens = size_of_text(tool.spec.model_dump_json()).ceiling
        if tokens <= room and len(declared) + len(fitting) < MAX_TOOLS:
            fitting.append(tool)
            room -= tokens
        else:
            left_out.append(tool.spec.name)
    if left_out:
        _warn_once(
            run,
            f"{len(left_out)} MCP tools are left out, starting with {', '.join(left_out[:5])}. An "
            f"agent may have {MAX_TOOLS} tools, and these schemas have room for {allowance:,} "
            "tokens. Choose among them with each server's `tools`.",
        )
    return fitting


def _warn_once(run: Run, text: str) -> None:
    warn(run.session, f"mcp:{sha256(text.encode()).hexdigest()[:12]}", text, run_id=run.id)
