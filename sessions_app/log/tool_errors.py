"""Tells whether a tool failed, from its result's flag or from what frameworks write instead."""

import re
from contextlib import suppress

import orjson

from sessions_app.log.event import Event
from sessions_app.log.payloads import ToolResult

OPENING_CHARS = 400

_OPENS_WITH_AN_ERROR = re.compile(
    r"""\s*(?:
        (?:Error|ERROR|error)(?::|\ (?:executing|invoking|calling|running)\ )  # LangGraph, MCP
      | [\w.]*(?:Error|Exception)(?::\ |\(['"])
      | Traceback\ \(most\ recent\ call\ last\)
      | An\ error\ occurred\ while\ (?:running|parsing)  # The OpenAI Agents SDK
      | <tool_use_error>  # Claude Code
      | <returncode>-?[1-9]  # mini-swe-agent
      | Exit\ code:?\ -?[1-9]  # Claude Code, Codex
      | (?:(?:Command|Chunk\ ID|Wall\ time):.*\n){1,3}Process\ exited\ with\ code\ -?[1-9]  # Codex
    )""",
    re.VERBOSE,
)
_PYDANTIC_AI = "Fix the errors and try again."


def tool_failed(event: Event) -> bool:
    """Tell whether this is the result of a call that ran and failed.

    The console flags its own tools' results, so only other programs' are judged by their words.
    """
    result = event.body
    if not isinstance(result, ToolResult) or result.outcome == "refused":
        return False
    if result.is_error or event.actor.startswith("agent:"):
        return result.is_error
    text = result.text
    if text.startswith("{"):
        return _reports_an_error(text)
    return bool(_OPENS_WITH_AN_ERROR.match(text[:OPENING_CHARS])) or text.endswith(_PYDANTIC_AI)


def _reports_an_error(text: str) -> bool:
    with suppress(orjson.JSONDecodeError):
        match answer := orjson.loads(text):
            case {"success": False} | {"ok": False} | {"status": "error"}:
                return True
            case {"isError": True} | {"is_error": True}:
                return True
            case {"exit_code": int(code)} | {"metadata": {"exit_code": int(code)}}:
                return code != 0
        return isinstance(error := answer.get("error"), str | dict) and bool(error)
    return False
