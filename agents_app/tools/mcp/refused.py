"""Leaves out the MCP tools whose schemas the agent's model has refused.

The warning in the agent's main session is the record of a refusal. Its code names the schema and
the model's settings, so a tool is offered again when either changes.
"""

from collections.abc import Iterator
from hashlib import sha256
from itertools import islice
from typing import Any

from agents_app.models import Run
from agents_app.tools.tool import Tool
from sessions_app.context.derive import derive_context
from sessions_app.llm.diagnosis import BAD_SCHEMA, tool_refused_in
from sessions_app.log.event import Event
from sessions_app.log.read import head_seq, read_backwards
from sessions_app.messages import ModelProfile, ToolSpec
from sessions_app.models import Session
from sessions_app.values import dumps
from sessions_app.warnings import warn

RECENT_SESSIONS = 3
RECENT_WARNINGS = 50


def without_refused(run: Run, profile: ModelProfile | None, tools: list[Tool]) -> list[Tool]:
    main = run.agent.main_session
    warnings = _latest(main, "WARNING", page_size=RECENT_WARNINGS)
    codes = {str(event.payload.get("code")) for event in islice(warnings, RECENT_WARNINGS)}
    refused = {code for code in codes if code.startswith("mcp-refused:")} | {*_just_refused(run)}
    if not refused:
        return tools
    kept = []
    for tool in tools:
        if (code := _code(profile, tool.spec)) not in refused:
            kept.append(tool)
            continue
        text = f"The MCP tool {tool.spec.name} is left out, because the model refuses its schema."
        warn(run.session, code, text, run_id=run.id)
        warn(main, code, text)
    return kept


def _just_refused(run: Run) -> Iterator[str]:
    """Yield a code for each of the agent's latest sessions whose last run failed on a schema."""
    sessions = Session.objects.filter(agent=run.agent.name).order_by("-last_timestamp")
    for session in {run.session, *sessions[:RECENT_SESSIONS]}:
        ended = Run.objects.filter(session=session).exclude(finished_at=None)
        last = ended.order_by("-created_at").first()
        if not (last and BAD_SCHEMA.search(last.error)):
            continue
        for call in islice(_latest(session, "MODEL_CALL", run_id=last.id, after=last.after_seq), 1):
            sent = derive_context(session, call.seq).instructions
            if spec := tool_refused_in(last.error, sent.tools):
                yield _code(sent.model, spec)


def _latest(session: Session, event_type: str, **filters: Any) -> Iterator[Event]:
    return read_backwards(session, head_seq(session), event_type=event_type, **filters)


def _code(profile: ModelProfile | None, spec: ToolSpec) -> str:
    model = profile and [profile.name, profile.protocol, profile.model, profile.tool_schemas]
    digest = sha256(dumps([model, spec.name, spec.parameters]).encode()).hexdigest()
    return f"mcp-refused:{digest[:12]}"
