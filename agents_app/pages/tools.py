"""The form that adds or edits an HTTP tool, tests it, and saves or removes it."""

import json
from collections import Counter
from functools import partial
from typing import get_args

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from agents_app.access import administrator
from agents_app.definition.fields import typed_duration
from agents_app.definition.tools import PLACEHOLDER, Method
from agents_app.pages.history import VersionForm
from agents_app.pages.outcomes import reporting_the_version
from agents_app.pages.trying import panel
from agents_app.pages.wording import in_the_forms_words
from agents_app.rehearsal.candidates import candidate_after
from agents_app.runs.queue import find_agent
from agents_app.setup.edit import find_tool, replace_tool
from agents_app.setup.places import TOOL_LABELS
from agents_app.setup.tool_trial import Unconfirmed, try_tool
from agents_app.setup.versions import find_version, latest_version
from sessions_app.errors import Forbidden
from sessions_app.pages.forms import MAX_STATE_CHARS, TypedText, cleaned, json_object
from sessions_app.pages.responses import go_to
from sessions_app.values import JsonObject


class ToolForm(VersionForm):
    """Reads the fields. What makes a tool valid is for `ToolDefinition` to say, as in a file."""

    name = forms.CharField()
    description = TypedText()
    method = forms.CharField()
    url = forms.CharField(label="Address")
    effect = forms.CharField(required=False)
    parameters = forms.CharField(required=False, max_length=MAX_STATE_CHARS)
    select = forms.CharField(required=False)
    timeout = forms.CharField(label="Time limit", required=False)
    token = forms.CharField(label="Bearer token", required=False)
    headers = forms.CharField(required=False, max_length=MAX_STATE_CHARS)

    def clean_parameters(self) -> JsonObject:
        return json_object(self.cleaned_data["parameters"] or "{}")

    def clean_headers(self) -> dict[str, str]:
        lines = [line.partition(":") for line in self.cleaned_data["headers"].splitlines() if line]
        if not all(colon for _, colon, _ in lines):
            raise forms.ValidationError("Write one to a line, as in Accept: application/json.")
        names = Counter(name.strip().lower() for name, _, _ in lines)
        if twice := [name for name, count in names.items() if count > 1]:
            raise forms.ValidationError(f"{twice[0][:100]} is given twice. Join its values.")
        return {name.strip(): value.strip() for name, _, value in lines}

    def table(self, stored: JsonObject) -> JsonObject:
        """Build the tool's table from the fields. Stored keys that have no field are kept."""
        values = cleaned(self)
        kept = {key: value for key, value in stored.items() if key not in TOOL_LABELS}
        table = kept | {key: values[key] for key in TOOL_LABELS if values[key]}
        if token := values["token"].removeprefix("Bearer "):
            others = {k: v for k, v in values["headers"].items() if k.lower() != "authorization"}
            table["headers"] = others | {"Authorization": f"Bearer {token}"}
            table.pop("bearer_env", None)
        return table


class ArgumentsForm(forms.Form):
    """A test's arguments. It is a form of its own, so that a mistake here cannot block saving."""

    arguments = forms.CharField(
        label="Arguments for a test", required=False, max_length=MAX_STATE_CHARS
    )

    def clean_arguments(self) -> JsonObject:
        return json_object(self.cleaned_data["arguments"] or "{}")


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, name: str, tool: str = "") -> HttpResponse:
    actor = administrator(request).actor
    agent = find_agent(name)
    if request.method == "GET":
        version = latest_version(agent)
        stored = find_tool(version.definition, tool) if tool else {"method": "GET"}
        if "python" in stored:
            raise Forbidden(
                f"{tool} runs code on the server, so only `harness apply` changes it.",
                code="shell_required",
            )
        page = {"agent": agent, "version": version, "tool": tool, "values": _as_typed(stored)}
        page["is_token_lost"] = ("tools", tool, "headers", "Authorization") in agent.lost_secrets
        return render(request, "setup/tool.html", page | {"methods": get_args(Method)})

    form = ToolForm(request.POST)
    seen = cleaned(form)["version"]
    table = form.table(find_tool(find_version(agent, seen).definition, tool) if tool else {})
    with in_the_forms_words(name, TOOL_LABELS | {"headers.Authorization": "Bearer token"}):
        save = partial(replace_tool, name=tool or None, new=table, seen=seen, actor=actor)
        if "rehearse" in request.POST:
            return panel(request, candidate_after(agent, save))
        if "save" in request.POST:
            with reporting_the_version(request, agent):
                save(agent)
            return go_to(request, reverse("agent", args=[name]) + "#tools")
        arguments = cleaned(ArgumentsForm(request.POST))["arguments"]
        try:
            confirmed = "confirm" in request.POST
            trial = try_tool(agent, table, arguments, confirmed=confirmed, actor=actor)
        except Unconfirmed as warning:
            return render(request, "setup/tool_warning.html", {"warning": warning})
    return render(request, "setup/tool_trial.html", {"trial": trial})


@require_POST
def remove(request: HttpRequest, name: str, tool: str) -> HttpResponse:
    actor = administrator(request).actor
    seen = cleaned(VersionForm(request.POST))["version"]
    agent = find_agent(name)
    with in_the_forms_words(name, {}), reporting_the_version(request, agent):
        replace_tool(agent, tool, None, seen=seen, actor=actor)
    return go_to(request, reverse("agent", args=[name]))


def _as_typed(table: JsonObject) -> JsonObject:
    schema = table.get("parameters")
    wanted = schema.get("required", []) if schema else PLACEHOLDER.findall(table.get("url", ""))
    return (
        {"method": "POST"}
        | table
        | {
            "parameters": json.dumps(schema, indent=2, ensure_ascii=False) if schema else "",
            "timeout": typed_duration(table["timeout"]) if "timeout" in table else "",
            "headers": "\n".join(
                f"{key}: {value}" for key, value in table.get("headers", {}).items()
            ),
            "arguments": json.dumps(dict.fromkeys(wanted, "")) if wanted else "",
        }
    )
