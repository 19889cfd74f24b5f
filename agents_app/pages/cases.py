"""An agent's cases: their list, the form that saves or edits one, and their file."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agents_app.access import agents_for
from agents_app.models import Agent
from agents_app.rehearsal.access import agent_with_cases, require_cases
from agents_app.rehearsal.case_file import export_cases, import_cases, read_case_file
from agents_app.rehearsal.cases import Wording, change_case, find_case, remove_case, save_case
from agents_app.rehearsal.proposals import offer_at, proposals_for
from agents_app.rehearsal.results import Result
from agents_app.rehearsal.steps import find_step
from sessions_app.access.policy import principal_of
from sessions_app.models import Role
from sessions_app.pages.forms import SeqField, TypedText, cleaned
from sessions_app.pages.responses import attachment, go_to

REHEARSALS = 10


class CaseForm(forms.Form):
    name = TypedText()
    expect = TypedText("Condition")
    question = TypedText()


class OfferForm(forms.Form):
    seq = SeqField()
    intent = forms.CharField(required=False)


class UploadForm(forms.Form):
    file = forms.FileField()


@require_safe
def index(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_with_cases(principal, name)
    page = {
        "principal": principal,
        "agent": agent,
        "cases": agent.cases.select_related("session").order_by("pk"),
        "proposals": proposals_for(agent),
        "results": [Result(each) for each in agent.rehearsals.order_by("-pk")[:REHEARSALS]],
    }
    return render(request, "rehearsal/cases.html", page)


@require_http_methods(["GET", "POST"])
def create(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    require_cases(principal, Role.OPERATOR)
    session, asked = principal.session(name), cleaned(OfferForm(request.GET))
    step, intents = offer_at(session, asked["seq"])
    if request.method == "GET":
        chosen = next((each for each in intents if each.key == asked["intent"]), intents[0])
        page = {"step": step, "intents": intents, "chosen": chosen, "wording": chosen.wording}
        agents = agents_for(principal).filter(retired=False)
        return render(request, "rehearsal/case.html", page | {"agents": agents})

    agent = agent_with_cases(principal, session.agent or request.POST.get("agent", ""))
    save_case(agent, step, Wording(**cleaned(CaseForm(request.POST))), actor=principal.actor)
    return _to_the_list(request, agent, "The case is saved.")


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, name: str, case_id: str) -> HttpResponse:
    principal = principal_of(request)
    case = find_case(agent_with_cases(principal, name, Role.OPERATOR), case_id)
    if request.method == "GET":
        page = {"case": case, "wording": case, "step": find_step(case.session, case.seq)}
        return render(request, "rehearsal/case.html", page)
    wording = Wording(**cleaned(CaseForm(request.POST)))
    is_changed = change_case(case, wording, actor=principal.actor)
    return _to_the_list(request, case.agent, "Saved." if is_changed else "Nothing was changed.")


@require_POST
def remove(request: HttpRequest, name: str, case_id: str) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_with_cases(principal, name, Role.OPERATOR)
    remove_case(find_case(agent, case_id), actor=principal.actor)
    return _to_the_list(request, agent, "The case is removed.")


@require_safe
def download(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    return file_response(agent_with_cases(principal, name), principal.actor)


@require_POST
def upload(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_with_cases(principal, name, Role.OPERATOR)
    file = read_case_file(cleaned(UploadForm(request.POST, request.FILES))["file"])
    counts = import_cases(agent, file, actor=principal.actor)
    return _to_the_list(request, agent, f"Imported: {in_words(counts)}.")


def file_response(agent: Agent, actor: str) -> HttpResponse:
    content = export_cases(agent, actor=actor)
    return attachment(content, "application/json", f"{agent.name}.cases.json")


def in_words(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items())


def _to_the_list(request: HttpRequest, agent: Agent, outcome: str) -> HttpResponse:
    messages.success(request, outcome)
    return go_to(request, reverse("cases", args=[agent.name]))
