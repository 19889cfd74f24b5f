"""Leaves out the MCP tools whose schemas the agent's model has refused.

The warning in the agent's main session is the record of a refusal. Its code names the schema and
the model's settings, so a tool is offered again when either changes.
"""

from hashlib import sha256
from itertools import islice

from agents_app.models import Run
from agents_app.tools.tool import Tool
from sessions_app.llm.diagnosis import tool_refused_in
from sessions_app.log.payloads import Instructions
from sessions_app.log.read import head_seq, read_backwards
from sessions_app.messages import ModelProfile, ToolSpec
from sessions_app.models import Session
from sessions_app.values import dumps
from sessions_app.warnings import warn

RECENT_WARNINGS = 50


def leave_out_refused(run: Run, error: Exception, sent: Instructions) -> bool:
    """Note the MCP tool whose schema this error blames. Return whether there is one."""
    spec = tool_refused_in(str(error), sent.tools)
    if spec is None or not any(server.offers(spec.name) for server in run.agent.definition.mcp):
        return False
    is_news = _code(sent.model, spec) not in _refused(run)
    _warn(run, sent.model, spec, run.agent.main_session)
    return is_news


def without_refused(run: Run, profile: ModelProfile | None, tools: list[Tool]) -> list[Tool]:
    refused = _refused(run)
    left_out = [tool for tool in tools if refused and _code(profile, tool.spec) in refused]
    for tool in left_out:
        _warn(run, profile, tool.spec, run.session)
    return [tool for tool in tools if tool not in left_out]


def _refused(run: Run) -> set[str]:
    main = run.agent.main_session
    warnings = read_backwards(main, head_seq(main), 0, RECENT_WARNINGS, event_type="WARNING")
    codes = (str(event.payload.get("code")) for event in islice(warnings, RECENT_WARNINGS))
    return {code for code in codes if code.startswith("mcp-refused:")}


def _warn(run: Run, profile: ModelProfile | None, spec: ToolSpec, session: Session) -> None:
    text = f"The MCP tool {spec.name} is left out, because the model refuses its schema."
    warn(session, _code(profile, spec), text)


def _code(profile: ModelProfile | None, spec: ToolSpec) -> str:
    model = profile and [profile.name, profile.protocol, profile.model]
    digest = sha256(dumps([model, spec.name, spec.parameters]).encode()).hexdigest()
    return f"mcp-refused:{digest[:12]}"
