"""Connect an agent: the form that makes an external agent, and the snippets for its clients."""

import time

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from agents_app.access import administrator
from agents_app.models import Agent
from agents_app.oversight.channels.routing import destinations_for
from agents_app.pages.conversations import conversations_of
from agents_app.pages.settings import model_choices
from agents_app.pages.wording import in_the_forms_words
from agents_app.runs.queue import find_agent
from agents_app.setup.clients.endpoint import Endpoint
from agents_app.setup.clients.snippets import snippets_for, wrap_snippet
from agents_app.setup.clients.tokens import first_conversation, new_client_token
from agents_app.setup.external_agent import create_external_agent
from agents_app.setup.places import MODEL_LABELS
from sessions_app.access.policy import Principal
from sessions_app.errors import Invalid
from sessions_app.pages.forms import SeqField, cleaned
from sessions_app.pages.responses import go_to
from sessions_app.values import JsonObject

NEW_MODEL = "new:"
"""Begins the choice of a model to be made, before its protocol. No name holds a colon."""
_LABELS = MODEL_LABELS | {"model": "Model name"}


class ConnectForm(forms.Form):
    name = forms.CharField(max_length=64)
    model = forms.CharField(max_length=100)
    model_id = forms.CharField(label="Model name", required=False)
    base_url = forms.CharField(label="Address", required=False)
    api_key = forms.CharField(label="API key", required=False)
    any_model = forms.BooleanField(required=False)
    client_key = forms.BooleanField(required=False)
    starter_rules = forms.BooleanField(required=False)

    def new_model(self) -> JsonObject | None:
        values = cleaned(self)
        if not values["model"].startswith(NEW_MODEL):
            return None
        if not values["model_id"]:
            raise Invalid("Model name: give the name that the provider knows the model by.")
        if not (values["base_url"] or values["api_key"] or values["client_key"]):
            raise Invalid("API key: give the provider's key, or let the client use its own.")
        given = {"base_url": values["base_url"]}
        if not values["client_key"]:
            given["api_key"] = values["api_key"]
        table = {"protocol": values["model"].removeprefix(NEW_MODEL), "model": values["model_id"]}
        return table | {key: value for key, value in given.items() if value}


class ArrivalForm(forms.Form):
    since = SeqField()
    token = forms.CharField(required=False, max_length=64)


@require_http_methods(["GET", "POST"])
@never_cache
def create(request: HttpRequest) -> HttpResponse:
    principal = administrator(request)
    if request.method == "GET":
        is_first = not any(agent.definition.can.use_gateway for agent in Agent.objects.all())
        page = {"models": model_choices(), "is_first": is_first}
        return render(request, "connect/new.html", page)

    form = ConnectForm(request.POST)
    values = cleaned(form)
    table = {key: values[key] for key in ("model", "any_model", "client_key") if values[key]}
    with in_the_forms_words(values["name"], _LABELS):
        agent = create_external_agent(
            values["name"],
            table,
            new_model=form.new_model(),
            starter_rules=values["starter_rules"],
            actor=principal.actor,
        )
    return _snippets(request, principal, agent)


@require_http_methods(["GET", "POST"])
@never_cache
def clients(request: HttpRequest, name: str) -> HttpResponse:
    """Show how to connect a client. A POST makes a token, which only its answer shows."""
    return _snippets(request, administrator(request), find_agent(name))


@require_safe
@never_cache
def arrival(request: HttpRequest, name: str) -> HttpResponse:
    """Turn to the conversation if the first request has come, and otherwise answer nothing."""
    administrator(request)
    found = first_conversation(find_agent(name), **cleaned(ArrivalForm(request.GET)))
    return go_to(request, found.get_absolute_url()) if found else HttpResponse(status=204)


def _snippets(request: HttpRequest, principal: Principal, agent: Agent) -> HttpResponse:
    endpoint = Endpoint.of(agent, console_address(request))
    token, snippets = "", [wrap_snippet(endpoint)]
    if request.method == "POST":
        token, secret = new_client_token(agent, actor=principal.actor)
        snippets = snippets_for(endpoint, secret)
    page = {
        "agent": agent,
        "endpoint": endpoint,
        "snippets": snippets,
        "token": token,
        "notifies": bool(destinations_for(agent, "approval", "critical")),
        "since": time.time_ns(),
        # If so, another client's request must not take the page away before the token is copied.
        "is_in_use": conversations_of(principal, agent).exists(),
    }
    return render(request, "connect/clients.html", page)


def console_address(request: HttpRequest) -> str:
    return settings.HARNESS_PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
