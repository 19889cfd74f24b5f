"""Routes that create, show, pause, retire and test agents."""

from datetime import datetime

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.access import administrator, agent_for, agents_for
from agents_app.api.definitions import Definition
from agents_app.definition.agent import Budget
from agents_app.models import Agent
from agents_app.oversight.budgets import spent_today
from agents_app.oversight.notifications import send_test
from agents_app.oversight.pausing import pause_agent, resume_agent, set_all_paused
from agents_app.setup.edit import create_agent
from agents_app.setup.retire import reinstate_agent, retire_agent
from agents_app.tools.inventory import ListedTool, tools_of
from sessions_app.access.policy import Principal, principal_of
from sessions_app.api.forms import Body
from sessions_app.log.schemas import Seq
from sessions_app.models import Role
from sessions_app.values import JsonObject

router = Router(tags=["agents"])


class ServedAgent(BaseModel):
    name: str
    model: str
    external: bool
    paused: bool
    pause_reason: str | None
    retired: bool
    next_run_at: datetime | None
    every: float | None = Field(description="In seconds.")
    cron: str | None
    timezone: str
    budget: Budget
    tokens_today: int
    cost_today: float

    @classmethod
    def of(cls, principal: Principal, agent: Agent) -> "ServedAgent":
        spend = spent_today(agent)
        reason = agent.pause_reason if principal.may_read("RUN_ENDED") else ""
        return cls(
            name=agent.name,
            model=agent.definition.model,
            external=agent.definition.external,
            paused=agent.paused,
            pause_reason=reason or None,
            retired=agent.retired,
            next_run_at=agent.next_run_at,
            **agent.definition.model_dump(include={"every", "cron", "timezone", "budget"}),
            tokens_today=spend.tokens,
            cost_today=spend.cost,
        )


class Agents(BaseModel):
    agents: list[ServedAgent]


class NewAgent(Body):
    name: str = Field(max_length=64)
    definition: JsonObject


class ListedTools(BaseModel):
    tools: list[ListedTool]


class Sent(BaseModel):
    sent: int


@router.get("/agents", response=Agents)
def list_agents(request: HttpRequest) -> Agents:
    principal = principal_of(request)
    return Agents(agents=[ServedAgent.of(principal, agent) for agent in agents_for(principal)])


@router.post("/agents", response=Definition)
def add_agent(request: HttpRequest, body: NewAgent) -> Definition:
    actor = administrator(request).actor
    return Definition.of(create_agent(body.name, body.definition, actor=actor))


@router.get("/agents/{name}", response=ServedAgent)
def get_agent(request: HttpRequest, name: str) -> ServedAgent:
    principal = principal_of(request)
    return ServedAgent.of(principal, agent_for(principal, name))


@router.get("/agents/{name}/tools", response=ListedTools)
def list_tools(request: HttpRequest, name: str) -> ListedTools:
    principal = principal_of(request)
    return ListedTools(tools=tools_of(principal, agent_for(principal, name)))


@router.post("/agents/{name}/pause", response=ServedAgent)
def pause(request: HttpRequest, name: str) -> ServedAgent:
    principal = principal_of(request)
    pause_agent(agent := agent_for(principal, name, Role.OPERATOR), actor=principal.actor)
    return ServedAgent.of(principal, agent)


@router.post("/agents/{name}/resume", response=ServedAgent)
def resume(request: HttpRequest, name: str, seen: Seq | None = None) -> ServedAgent:
    """With `seen`, the `last_seq` that you read of its main session, no later pause is lifted."""
    principal = principal_of(request)
    agent = agent_for(principal, name, Role.OPERATOR)
    resume_agent(agent, actor=principal.actor, seen=seen)
    return ServedAgent.of(principal, agent)


@router.post("/agents/{name}/retire", response=ServedAgent)
def retire(request: HttpRequest, name: str) -> ServedAgent:
    """Pause it for good, and cancel its runs. Its log and memories stay."""
    principal = administrator(request)
    retire_agent(agent := agent_for(principal, name), actor=principal.actor)
    return ServedAgent.of(principal, agent)


@router.post("/agents/{name}/reinstate", response=ServedAgent)
def reinstate(request: HttpRequest, name: str) -> ServedAgent:
    """It comes back paused."""
    principal = administrator(request)
    reinstate_agent(agent := agent_for(principal, name), actor=principal.actor)
    return ServedAgent.of(principal, agent)


@router.post("/pause", response=Agents)
def pause_all(request: HttpRequest) -> Agents:
    return _set_all_paused(request, True)


@router.post("/resume", response=Agents)
def resume_all(request: HttpRequest) -> Agents:
    return _set_all_paused(request, False)


@router.post("/agents/{name}/test-notification", response=Sent)
def test_notification(request: HttpRequest, name: str) -> Sent:
    return Sent(sent=send_test(agent_for(principal_of(request), name, Role.OPERATOR)))


def _set_all_paused(request: HttpRequest, paused: bool) -> Agents:
    principal = principal_of(request)
    principal.require(Role.OPERATOR)
    set_all_paused(agents_for(principal), paused, actor=principal.actor)
    return list_agents(request)
