"""What an operator asks of an agent from the pages."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from agents_app.access import agent_for
from agents_app.oversight.pausing import resume_agent
from agents_app.runs import run_now
from sessions_app.access.policy import asking
from sessions_app.models import Role
from sessions_app.pages.responses import done, go_to
from sessions_app.sessions import open_conversation


@require_POST
def start_run(request: HttpRequest, name: str) -> HttpResponse:
    """With `?open`, go on to the thread."""
    principal = asking(request)
    session = principal.session(name, Role.OPERATOR)
    run_now(agent_for(principal, session.agent), actor=principal.actor, session=session)
    answer = go_to if "open" in request.GET else done
    return answer(request, session.get_absolute_url())


@require_POST
def start_conversation(request: HttpRequest, name: str) -> HttpResponse:
    agent = agent_for(asking(request), name, Role.OPERATOR)
    session = open_conversation(agent.name, request.user.get_username())
    return go_to(request, session.get_absolute_url())


@require_POST
def resume(request: HttpRequest, name: str) -> HttpResponse:
    principal = asking(request)
    agent = agent_for(principal, name, Role.OPERATOR)
    resume_agent(agent, actor=principal.actor)
    return done(request, agent.main_session.get_absolute_url())
