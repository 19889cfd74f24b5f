"""Routes that list what an MCP server or an API could give an agent. For admins."""

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.access import administrator
from agents_app.openapi import Operation
from agents_app.runs.queue import find_agent
from agents_app.setup.api_operations import operations_in
from agents_app.setup.mcp_servers import OfferedTool, tools_at
from sessions_app.api.forms import Body

router = Router(tags=["set-up"])


class OfferedTools(BaseModel):
    tools: list[OfferedTool]


class Document(Body):
    document: str = Field("", description="Its text, in JSON or YAML.")
    url: str = Field("", description="Or else where to fetch it.")
    base_url: str = Field("", max_length=2000, description="In place of its first server.")


class Operations(BaseModel):
    operations: list[Operation]


@router.get("/agents/{name}/mcp/{server}/tools", response=OfferedTools)
def list_servers_tools(request: HttpRequest, name: str, server: str) -> OfferedTools:
    """Asks the server now."""
    administrator(request)
    return OfferedTools(tools=tools_at(find_agent(name), server))


@router.post("/agents/{name}/operations", response=Operations)
def list_operations(request: HttpRequest, name: str, body: Document) -> Operations:
    """Reads an OpenAPI document. Nothing is saved: put a `table` among the definition's `tools`."""
    administrator(request)
    document = body.document.encode(errors="replace")
    found = operations_in(find_agent(name), document=document, url=body.url, base_url=body.base_url)
    return Operations(operations=found)
