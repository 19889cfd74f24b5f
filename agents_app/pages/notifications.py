"""The form in which an agent's channels are chosen, with what each gets."""

from typing import get_args

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from agents_app.access import administrator
from agents_app.definition.agent import AgentDefinition
from agents_app.definition.fields import typed_duration
from agents_app.definition.notify import Kind
from agents_app.oversight.channels.routing import default_channels
from agents_app.oversight.channels.store import all_channels
from agents_app.pages.history import VersionForm
from agents_app.pages.outcomes import reporting_the_version
from agents_app.pages.wording import in_the_forms_words
from agents_app.runs.queue import find_agent
from agents_app.setup.edit import change_agent
from agents_app.setup.places import AGENT_LABELS
from agents_app.setup.versions import latest_version
from sessions_app.pages.forms import cleaned
from sessions_app.pages.responses import go_to
from sessions_app.values import JsonObject


class NotificationsForm(VersionForm):
    choice = forms.ChoiceField(choices=[("default", "default"), ("chosen", "chosen")])
    escalate_to = forms.CharField(required=False)
    escalate_after = forms.CharField(required=False)


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, name: str) -> HttpResponse:
    actor = administrator(request).actor
    agent = find_agent(name)
    if request.method == "GET":
        version = latest_version(agent)
        definition = version.definition
        chosen = {each.channel: each for each in definition.notify or ()}
        page = {
            "agent": agent,
            "version": version,
            "definition": definition,
            "channels": [(each.name, chosen.get(each.name)) for each in all_channels()],
            "defaults": default_channels(),
            "kinds": _kinds_of(definition),
            "escalate_after": typed_duration(definition.escalate_after),
        }
        return render(request, "channels/agent.html", page)

    values = cleaned(NotificationsForm(request.POST))
    changes = {
        "notify": _subscriptions(request) if values["choice"] == "chosen" else None,
        "escalate_to": values["escalate_to"] or None,
        "escalate_after": (values["escalate_to"] and values["escalate_after"]) or None,
    }
    with in_the_forms_words(name, AGENT_LABELS), reporting_the_version(request, agent):
        change_agent(agent, changes, seen=values["version"], actor=actor)
    return go_to(request, reverse("agent", args=[name]) + "#notifications")


def _kinds_of(definition: AgentDefinition) -> list[Kind]:
    """The console sees no run of an external agent end, so such a one has no answers."""
    return [kind for kind in get_args(Kind) if kind != "answer" or definition.can.be_run]


def _subscriptions(request: HttpRequest) -> list[JsonObject]:
    return [
        {
            "channel": channel.name,
            "kinds": kinds,
            "min_severity": request.POST.get(f"severity:{channel.name}", "info"),
        }
        for channel in all_channels()
        if (kinds := request.POST.getlist(f"kinds:{channel.name}"))
    ]
