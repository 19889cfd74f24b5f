"""Reads an agent file, naming the place of any mistake."""

import codecs
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agents_app.definition.agent import AgentDefinition, Budget
from agents_app.definition.notify import Subscription
from agents_app.definition.rules import EventTrigger, Rule
from agents_app.definition.tools import McpServer, ToolDefinition
from agents_app.definition.webhooks import Webhook
from agents_app.definition.whole_file import AgentFile, ModelEntry
from agents_app.setup.secret_guard import with_secrets
from sessions_app.errors import Invalid, TooLarge, explain
from sessions_app.log.payloads.limits import Limits
from sessions_app.values import JsonObject

MAX_FILE_BYTES = 2_000_000


def read_agent_file(path: Path) -> AgentFile:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Invalid(f"The file cannot be read: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise TooLarge(f"An agent file may hold at most {MAX_FILE_BYTES:,} bytes.")
    return parse_agent_file(_decoded(content), folders=[path.resolve().parent, Path.cwd()])


def parse_agent_file(text: str, folders: list[Path]) -> AgentFile:
    """Parse and validate TOML. Its Python tools and MCP commands are looked for in `folders`."""
    file = agent_file_from(tables_in(text))
    agents = {name: _located(agent, folders) for name, agent in file.agents.items()}
    return file.model_copy(update={"agents": agents})


def tables_in(text: str) -> JsonObject:
    try:
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Invalid(f"Not valid TOML: {error}") from None


def agent_file_from(tables: JsonObject, earlier: JsonObject | None = None) -> AgentFile:
    """Validate parsed tables. As in an export, a mask in them stands for a stored secret."""
    try:
        file = AgentFile.model_validate(with_secrets(tables, earlier))
    except RecursionError:
        raise Invalid("The tables are nested too deeply.") from None
    except ValidationError as error:
        raise Invalid(explain([_with_hint(dict(each)) for each in error.errors()])) from None
    if not file.models and not file.agents:
        raise Invalid("The file has no [models.NAME] or [agents.NAME] table.")
    return file


def _decoded(content: bytes) -> str:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"Line {line} is not UTF-8. Save the file as UTF-8.") from None


def _located(agent: AgentDefinition, folders: list[Path]) -> AgentDefinition:
    if not any(tool.python for tool in agent.tools) and not any(s.command for s in agent.mcp):
        return agent
    places = [(folders[0] / given).resolve() for given in agent.folders] or folders
    return agent.model_copy(update={"folders": tuple(dict.fromkeys(map(str, places)))})


def _with_hint(problem: dict[str, Any]) -> dict[str, Any]:
    place = tuple(step for step in problem["loc"] if step != "[key]")
    if problem["type"] == "extra_forbidden":
        tables = (AgentFile, ModelEntry, AgentDefinition, ToolDefinition, McpServer, Rule)
        others = (EventTrigger, Webhook, Subscription, Budget, Limits)
        keys = {key for table in (*tables, *others) for key in table.model_fields}
        if place[-1] in keys:
            return {"loc": place, "type": "hint", "msg": "This key belongs in another table"}
        if close := get_close_matches(place[-1], sorted(keys), n=1):
            return {"loc": place, "type": "hint", "msg": f"Unknown key. Did you mean {close[0]}?"}
    return problem | {"loc": place}
