"""Reads an API's OpenAPI document, and gives an agent some of its operations as tools."""

from collections.abc import Mapping

from pydantic import ValidationError

from agents_app.definition.tools import ToolDefinition
from agents_app.models import Agent
from agents_app.openapi import Operation, Unusable, read_operations
from agents_app.setup.edit import change_agent
from agents_app.setup.tables import shown_agent
from agents_app.tools.http import http_tool
from agents_app.tools.tool import Invocation, invoke
from sessions_app.errors import Invalid, TooLarge, explain
from sessions_app.sandbox import TooCostly, limited

MAX_DOCUMENT_BYTES = 8_000_000


def operations_in(agent: Agent, *, document: bytes, url: str, base_url: str) -> list[Operation]:
    """Read the `document`, or else the one at `url`."""
    if len(document) > MAX_DOCUMENT_BYTES:
        raise TooLarge(f"An OpenAPI document may hold at most {MAX_DOCUMENT_BYTES:,} bytes.")
    if not (document or url):
        raise Invalid("Give the document's address, or the document itself.")
    text = document.decode("utf-8-sig", "replace") if document else _fetched(agent, url)
    try:
        return limited(read_operations, text, url, base_url)
    except Unusable as problem:
        raise Invalid(str(problem)) from None
    except TooCostly as problem:
        raise TooLarge(f"The document cannot be read: {problem}.") from None


def add_operations(
    agent: Agent, operations: list[Operation], effects: Mapping[str, str], *, token: str, actor: str
) -> None:
    """Add those that `effects` names. One replaces a tool of its name, as after an API's update."""
    usable = {each.table["name"]: each.table for each in operations if not each.problem}
    if not effects:
        raise Invalid("Tick at least one operation.")
    if missing := effects.keys() - usable.keys():
        raise Invalid(f"The document no longer has {min(missing)}. List its operations again.")
    tools = {table["name"]: table for table in shown_agent(agent.definition).get("tools", ())}
    headers = {"headers": {"Authorization": f"Bearer {token}"}} if token else {}
    for name, effect in effects.items():
        tools[name] = tools.get(name, {}) | usable[name] | headers | {"effect": effect}
    change_agent(agent, {"tools": list(tools.values())}, seen=None, actor=actor)


def _fetched(agent: Agent, url: str) -> str:
    try:
        getting = ToolDefinition(name="document", url=url, method="GET")
    except ValidationError as error:
        raise Invalid(explain(error.errors())) from None
    outcome = invoke(http_tool(getting), Invocation(agent, agent.main_session, {}))
    if outcome.is_error:
        raise Invalid(f"The document could not be fetched. {outcome.text[:300]}")
    return outcome.text
