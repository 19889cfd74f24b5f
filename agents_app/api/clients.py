"""Routes about an external agent's clients: how to connect one, and the tools that they use."""

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel

from agents_app.access import administrator, agent_for
from agents_app.pages.connect import console_address
from agents_app.pages.seen_tools import SeenTool, seen_tools
from agents_app.runs.queue import find_agent
from agents_app.setup.clients.endpoint import Endpoint
from agents_app.setup.clients.snippets import Snippet, snippets_for
from sessions_app.access.policy import principal_of

router = Router(tags=["agents"])


class Snippets(BaseModel):
    snippets: list[Snippet]


class SeenTools(BaseModel):
    tools: list[SeenTool]


@router.get("/agents/{name}/snippets", response=Snippets)
def list_snippets(request: HttpRequest, name: str) -> Snippets:
    """What connects each client. Replace `YOUR_TOKEN` with one from `harness token create`."""
    administrator(request)
    endpoint = Endpoint.of(find_agent(name), console_address(request))
    return Snippets(snippets=snippets_for(endpoint, "YOUR_TOKEN"))


@router.get("/agents/{name}/seen-tools", response=SeenTools)
def list_seen_tools(request: HttpRequest, name: str) -> SeenTools:
    """The tools that the agent has called in the last 30 days, the most called first."""
    principal = principal_of(request)
    agent = agent_for(principal, name)
    principal.require_reading("The list of tools", "TOOL_CALL")
    return SeenTools(tools=seen_tools(principal, agent))
