"""The pages that give an agent tools from an MCP server, or from an OpenAPI document."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from agents_app.access import administrator
from agents_app.definition.tools import EFFECT_OF_METHOD
from agents_app.models import Agent
from agents_app.pages.history import VersionForm
from agents_app.pages.outcomes import reporting_the_version
from agents_app.pages.trying import panel
from agents_app.pages.wording import in_the_forms_words
from agents_app.rehearsal.candidates import candidate_after
from agents_app.runs.queue import find_agent
from agents_app.setup.api_operations import MAX_DOCUMENT_BYTES, add_operations, operations_in
from agents_app.setup.mcp_servers import OfferedTool, change_server, find_server, tools_at
from agents_app.setup.places import TOOL_LABELS
from agents_app.setup.versions import latest_version
from sessions_app.access.links import absolute
from sessions_app.errors import Conflict
from sessions_app.log.audit import audit
from sessions_app.pages.forms import cleaned
from sessions_app.pages.responses import go_to
from sessions_app.values import JsonObject

_LABELS = TOOL_LABELS | {"headers.Authorization": "Bearer token", "oauth": "Sign in with OAuth"}
_SIGNING_IN_TO = "mcp-server"


class ServerForm(forms.Form):
    name = forms.CharField()
    url = forms.CharField(label="Address")
    token = forms.CharField(label="Bearer token", required=False)
    oauth = forms.BooleanField(required=False)

    def table(self) -> JsonObject:
        values = cleaned(self)
        table = {"name": values["name"], "url": values["url"], "tools": []}
        return table | _bearing(values["token"]) | ({"oauth": True} if values["oauth"] else {})


class DocumentForm(forms.Form):
    url = forms.CharField(label="The document's address", required=False)
    file = forms.FileField(required=False)
    base_url = forms.CharField(label="The API's address", required=False, max_length=2000)
    token = forms.CharField(label="Bearer token", required=False)


@require_http_methods(["GET", "POST"])
def add_server(request: HttpRequest, name: str) -> HttpResponse:
    """It starts with none of the server's tools, which the next page lists."""
    actor, agent = administrator(request).actor, find_agent(name)
    if request.method == "GET":
        return render(request, "setup/new_server.html", {"agent": agent})
    table = ServerForm(request.POST).table()
    with in_the_forms_words(name, _LABELS):
        change_server(agent, None, table, seen=None, actor=actor)
    return go_to(request, reverse("mcp-server", args=[name, table["name"]]))


@require_http_methods(["GET", "POST"])
@never_cache
def server(request: HttpRequest, name: str, server: str) -> HttpResponse:
    actor, agent = administrator(request).actor, find_agent(name)
    if request.method == "GET":
        return render(request, "setup/server.html", _server_page(agent, server))
    changes = _bearing(request.POST.get("token", ""))
    if "is_listed" in request.POST:
        effects = _chosen(request)
        changes |= {"tools": list(effects), "effects": effects}
    seen = cleaned(VersionForm(request.POST))["version"]
    with in_the_forms_words(name, _LABELS), reporting_the_version(request, agent):
        change_server(agent, server, changes, seen=seen, actor=actor)
    return go_to(request, reverse("agent", args=[name]) + "#tools")


@require_POST
def remove_server(request: HttpRequest, name: str, server: str) -> HttpResponse:
    actor, agent = administrator(request).actor, find_agent(name)
    (found, url), seen = find_server(agent.definition, server), VersionForm(request.POST)
    with in_the_forms_words(name, {}), reporting_the_version(request, agent):
        change_server(agent, server, None, seen=cleaned(seen)["version"], actor=actor)
    if found.oauth:
        _oauth().sign_out(name, url)
    return go_to(request, reverse("agent", args=[name]) + "#tools")


@require_POST
def sign_in(request: HttpRequest, name: str, server: str) -> HttpResponse:
    """Answer with a link, so that the person sees where it leads before they follow it."""
    administrator(request)
    found, url = find_server(find_agent(name).definition, server)
    if not found.oauth:
        raise Conflict(f"{server} is not set to use OAuth.", code="oauth_failed")
    request.session[_SIGNING_IN_TO] = url
    back, browser = reverse("mcp-server", args=[name, server]), request.session.session_key
    link = _oauth().start_sign_in(name, url, browser=browser, back_to=back)
    return render(request, "setup/consent.html", {"link": link, "host": link.split("/")[2]})


@require_GET
@never_cache
def signed_in(request: HttpRequest, issuer: str) -> HttpResponse:
    actor, url = administrator(request).actor, request.session.get(_SIGNING_IN_TO, "")
    callback, browser = absolute(request.get_full_path()), request.session.session_key
    agent, back = _oauth().finish_sign_in(callback, browser=browser, url=url)
    audit(actor, "settings.mcp_signed_in", agent, server=back.split("/")[-2])
    messages.success(request, "Signed in.")
    return redirect(back)


@require_http_methods(["GET", "POST"])
def import_operations(request: HttpRequest, name: str) -> HttpResponse:
    """The form sends the document again with the choices, so nothing is kept in between."""
    actor, agent = administrator(request).actor, find_agent(name)
    if request.method == "GET":
        return render(request, "setup/openapi.html", {"agent": agent})
    given = cleaned(DocumentForm(request.POST, request.FILES))
    document = given["file"].read(MAX_DOCUMENT_BYTES + 1) if given["file"] else b""
    found = operations_in(agent, document=document, url=given["url"], base_url=given["base_url"])

    def save(agent: Agent) -> None:
        token = given["token"].removeprefix("Bearer ")
        add_operations(agent, found, _chosen(request), token=token, actor=actor)

    with in_the_forms_words(name, _LABELS):
        if "rehearse" in request.POST:
            return panel(request, candidate_after(agent, save))
        if "save" in request.POST:
            with reporting_the_version(request, agent):
                save(agent)
            return go_to(request, reverse("agent", args=[name]) + "#tools")
    tools = [
        OfferedTool(
            table["name"],
            f"{table['method']} {table.get('url', '')} {table['description']}",
            EFFECT_OF_METHOD.get(table["method"], "write"),
            problem=each.problem,
        )
        for each in found
        for table in [each.table]
    ]
    return render(request, "setup/operations.html", {"tools": tools})


def _server_page(agent: Agent, name: str) -> dict[str, Any]:
    server, url = find_server(agent.definition, name)
    page = {"agent": agent, "server": server, "version": latest_version(agent)}
    if server.oauth and not _oauth().is_signed_in(agent.name, url):
        return page
    try:
        return page | {"is_listed": True, "tools": tools_at(agent, name)}
    except Conflict as problem:
        return page | {"problem": str(problem)}


def _chosen(request: HttpRequest) -> dict[str, str]:
    return {name: request.POST.get(f"effect:{name}", "") for name in request.POST.getlist("tool")}


def _bearing(typed: str) -> JsonObject:
    token = typed.strip().removeprefix("Bearer ")
    return {"headers": {"Authorization": f"Bearer {token}"}, "bearer_env": None} if token else {}


def _oauth() -> Any:
    """The SDK takes most of a second to import, which only these pages need spend."""
    from agents_app.tools.mcp import oauth

    return oauth
