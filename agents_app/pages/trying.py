"""Try on past runs: the panel that prices and starts a rehearsal, under any form that has one."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_POST

from agents_app.models import Agent
from agents_app.pages.wording import in_the_forms_words
from agents_app.rehearsal.access import agent_with_cases, candidate_for, require_cases
from agents_app.rehearsal.candidates import Candidate
from agents_app.rehearsal.events import Order
from agents_app.rehearsal.originals import prompt_of
from agents_app.rehearsal.plans import REPEATS, Plan, start
from agents_app.rehearsal.results import Result
from agents_app.rehearsal.steps import recent_steps
from agents_app.setup.connecting import model_names
from agents_app.setup.places import AGENT_LABELS
from agents_app.setup.tables import shown_agent
from sessions_app.access.policy import principal_of
from sessions_app.models import Role
from sessions_app.pages.forms import MessageForm, TypedText, cleaned
from sessions_app.values import checked_message

REPEAT_CHOICES = (1, REPEATS, 5, 10)
RECENT_CHOICES = (0, 5, 10, 25, 50)
RECENT_WITHOUT_CASES = 5


class PlanForm(forms.Form):
    rehearse = forms.ChoiceField(choices=[(each, each) for each in ("open", "estimate", "start")])
    repeats = forms.IntegerField(label="Tries", required=False)
    recent = forms.IntegerField(label="Recent steps", required=False)


class ChangeForm(forms.Form):
    instructions = TypedText()
    shown = TypedText()
    """The instructions as the page was drawn with them."""
    model = forms.CharField()


def panel(request: HttpRequest, candidate: Candidate, opening: str = "") -> HttpResponse:
    """Answer a form's `rehearse` button. `opening` is a template to hold the panel at first."""
    principal, given = principal_of(request), cleaned(PlanForm(request.POST))
    require_cases(principal, Role.OPERATOR)
    usual = 0 if candidate.agent.cases.exists() else RECENT_WITHOUT_CASES
    recent = usual if given["recent"] is None else given["recent"]
    plan = Plan(candidate, REPEATS if given["repeats"] is None else given["repeats"], recent)
    if given["rehearse"] == "start":
        result = Result(start(plan, actor=principal.actor))
        return render(request, "rehearsal/brief.html", {"result": result, "principal": principal})
    page = {"plan": plan, "repeat_choices": REPEAT_CHOICES, "recent_choices": RECENT_CHOICES}
    is_opening = opening and given["rehearse"] == "open"
    return render(request, opening if is_opening else "rehearsal/plan.html", page)


@require_http_methods(["GET", "POST"])
def try_a_change(request: HttpRequest, name: str) -> HttpResponse:
    """For an operator, who cannot open the settings, and for a client's own system prompt."""
    principal = principal_of(request)
    agent = agent_with_cases(principal, name, Role.OPERATOR)
    if request.method == "GET":
        page = {"agent": agent, "instructions": _instructions_of(agent), "models": model_names()}
        return render(request, "rehearsal/try.html", page)
    given = cleaned(ChangeForm(request.POST))
    was = {"instructions": given["shown"], "model": agent.definition.model}
    with in_the_forms_words(name, AGENT_LABELS):
        changes = {key: given[key] for key in was if given[key] != was[key]}
        return panel(request, candidate_for(principal, agent, changes))


@require_POST
def try_the_cases(request: HttpRequest, name: str) -> HttpResponse:
    agent = agent_with_cases(principal_of(request), name, Role.OPERATOR)
    return panel(request, Candidate(agent, agent.definition))


@require_POST
def try_an_order(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    agent, said = agent_with_cases(principal, session.agent), cleaned(MessageForm(request.POST))
    scope = None if said["scope"] == "agent" else session.pk
    order = Order(text=checked_message(said["text"]), session=scope)
    candidate = Candidate(agent, agent.definition, order)
    return panel(request, candidate, opening="rehearsal/order.html")


def _instructions_of(agent: Agent) -> str:
    if agent.definition.can.be_run:
        return str(shown_agent(agent.definition)["instructions"])
    return next(map(prompt_of, recent_steps(agent, 1)), "")
