"""The panel beside the demo's thread: the fleet at a glance, and buttons that cause trouble."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from agents_app.events import Trigger
from agents_app.models import Agent
from agents_app.triggers.watch import fire_trigger
from harness_site.demo.install import AGENT, MODEL, is_demo
from harness_site.demo.simulation import Fleet
from harness_site.demo.world import open_world
from sessions_app.access.policy import principal_of
from sessions_app.errors import NotFound
from sessions_app.log.event import Draft
from sessions_app.models import Role, Session
from sessions_app.pages.responses import done


@dataclass(frozen=True)
class Mishap:
    happen: Callable[[Fleet], None]
    report: str
    """What the agent is told, as if by a monitoring system."""


MISHAPS = {
    "spike": Mishap(Fleet.spike_demand, "Demand has jumped."),
    "stuck": Mishap(Fleet.jam_an_instance, "An instance missed its health check."),
    "incident": Mishap(Fleet.halt_dispatcher, "The fleet reports active=false."),
}


def demo_agent_of(session: Session) -> Agent | None:
    agent = Agent.objects.filter(name=AGENT).first() if session.name == AGENT else None
    return agent if agent and is_demo(agent) else None


def glance(agent: Agent) -> dict[str, Any]:
    with open_world() as world:
        fleet = world.fleet
    return {
        "fleet": fleet,
        "instances": [(each, fleet.state_of(each)) for each in fleet.instances],
        "on_stand_in": agent.definition.model == MODEL,
    }


@require_safe
@never_cache
def show_fleet(request: HttpRequest) -> HttpResponse:
    return render(request, "demo/fleet.html", {"demo": glance(_agent_for(request, Role.VIEWER))})


@require_POST
def cause_mishap(request: HttpRequest, name: str) -> HttpResponse:
    agent = _agent_for(request, Role.OPERATOR)
    if name not in MISHAPS:
        raise NotFound(f"The demo's mishaps are {', '.join(MISHAPS)}.")
    with open_world() as world:
        MISHAPS[name].happen(world.fleet)
    fire_trigger(
        agent, Draft(Trigger(reason=MISHAPS[name].report)), actor=principal_of(request).actor
    )
    return done(request, agent.main_session.get_absolute_url())


def _agent_for(request: HttpRequest, role: Role) -> Agent:
    if agent := demo_agent_of(principal_of(request).session(AGENT, role)):
        return agent
    raise NotFound("The demo is not set up here. Start the console with --demo.")
