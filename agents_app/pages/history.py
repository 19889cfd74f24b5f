"""An agent's history of changes, the way back to an earlier version, and its file."""

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from agents_app.access import administrator
from agents_app.models import Agent
from agents_app.pages.outcomes import reporting_the_version
from agents_app.pages.wording import in_the_forms_words
from agents_app.runs.queue import find_agent
from agents_app.setup.edit import go_back
from agents_app.setup.export import export_agent
from agents_app.setup.going_back import plan_going_back
from agents_app.setup.versions import change_in, latest_version
from sessions_app.pages.forms import SeqField, cleaned
from sessions_app.pages.responses import attachment, go_to

PAGE = 10


class VersionForm(forms.Form):
    version = SeqField()
    """The newest when the page was drawn."""


@require_safe
def show(request: HttpRequest, name: str) -> HttpResponse:
    administrator(request)
    agent = find_agent(name)
    page = Paginator(agent.versions.order_by("-number"), PAGE).get_page(request.GET.get("page"))
    changes = [change_in(version) for version in page]
    values = {"agent": agent, "page": page, "changes": changes, "version": latest_version(agent)}
    return render(request, "setup/history.html", values)


@require_http_methods(["GET", "POST"])
def restore(request: HttpRequest, name: str, number: int) -> HttpResponse:
    """Show what going back would change, and then do it."""
    actor, agent = administrator(request).actor, find_agent(name)
    if request.method == "GET":
        page = {"agent": agent, "number": number, "plan": plan_going_back(agent, number)}
        return render(request, "setup/going_back.html", page)
    seen = cleaned(VersionForm(request.POST))["version"]
    with in_the_forms_words(name, {}), reporting_the_version(request, agent):
        go_back(agent, number, seen=seen, actor=actor)
    return go_to(request, reverse("agent-history", args=[name]))


@require_safe
def download(request: HttpRequest, name: str) -> HttpResponse:
    administrator(request)
    return file_response(find_agent(name))


def file_response(agent: Agent) -> HttpResponse:
    return attachment(export_agent(agent), "application/toml; charset=utf-8", f"{agent.name}.toml")
