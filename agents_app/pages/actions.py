"""What an operator or an admin asks of an agent from the pages."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST

from agents_app.access import administrator, agent_for, agents_for, run_for
from agents_app.loop.end import cancel_run
from agents_app.oversight.notifications import send_test
from agents_app.oversight.pausing import pause_agent, resume_agent, set_all_paused
from agents_app.runs.queue import run_now
from agents_app.setup.retire import reinstate_agent, retire_agent
from sessions_app.access.policy import principal_of
from sessions_app.actions.sessions import open_conversation
from sessions_app.models import Role
from sessions_app.pages.forms import ResumeForm, cleaned
from sessions_app.pages.responses import done, go_to


@require_POST
def start_run(request: HttpRequest, name: str) -> HttpResponse:
    """Run the session's agent now. With `?open`, go on to the thread."""
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    run = run_now(agent_for(principal, session.agent), actor=principal.actor, session=session)
    if "open" in request.GET:
        return go_to(request, session.get_absolute_url())
    notice = "A run was under way already, so no other was started." if run.generation else ""
    return done(request, session.get_absolute_url(), notice)


@require_POST
def start_conversation(request: HttpRequest, name: str) -> HttpResponse:
    agent = agent_for(principal_of(request), name, Role.OPERATOR)
    session = open_conversation(agent.name, request.user.get_username())
    return go_to(request, session.get_absolute_url())


@require_POST
def pause(request: HttpRequest, name: str, paused: bool) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_for(principal, name, Role.OPERATOR)
    if paused:
        changed = pause_agent(agent, actor=principal.actor)
    else:
        seen = cleaned(ResumeForm(request.POST))["seen"]
        changed = resume_agent(agent, actor=principal.actor, seen=seen)
    notice = "" if changed else f"{name} was {'paused' if paused else 'resumed'} already."
    return done(request, agent.main_session.get_absolute_url(), notice)


@require_POST
def pause_all(request: HttpRequest, paused: bool) -> HttpResponse:
    """Pause or resume every agent, or only those that the page named in `agents`."""
    principal = principal_of(request)
    principal.require(Role.OPERATOR)
    agents, seen = agents_for(principal), request.POST.get("agents", "").split()
    set_all_paused(agents.filter(name__in=seen) if seen else agents, paused, actor=principal.actor)
    left = ", ".join(agent.name for agent in agents.filter(paused=not paused, retired=False))
    return done(request, reverse("home"), left and f"Not on your list, so left as before: {left}.")


@require_POST
def retire(request: HttpRequest, name: str) -> HttpResponse:
    principal = administrator(request)
    retire_agent(agent_for(principal, name), actor=principal.actor)
    return go_to(request, reverse("home"))


@require_POST
def reinstate(request: HttpRequest, name: str) -> HttpResponse:
    principal = administrator(request)
    reinstate_agent(agent_for(principal, name), actor=principal.actor)
    return go_to(request, reverse("agent", args=[name]))


@require_POST
def cancel(request: HttpRequest, run_id: str) -> HttpResponse:
    """Cancel a run. It is named by id, so that a late press cannot cancel the next one."""
    principal = principal_of(request)
    run = run_for(principal, run_id, Role.OPERATOR)
    cancel_run(run, actor=principal.actor)
    return done(request, run.session.get_absolute_url())


@require_POST
def test_notification(request: HttpRequest, name: str) -> HttpResponse:
    sent = send_test(agent_for(principal_of(request), name, Role.OPERATOR))
    return render(request, "agents/sent.html", {"sent": sent})
