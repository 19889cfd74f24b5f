"""The forms that create an agent, and change its instructions, model, triggers and budget."""

from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from agents_app.access import administrator
from agents_app.definition.agent import AgentDefinition
from agents_app.definition.fields import typed_duration
from agents_app.models import Agent
from agents_app.pages.outcomes import reporting_the_version
from agents_app.pages.trying import panel
from agents_app.pages.wording import in_the_forms_words
from agents_app.rehearsal.candidates import candidate_with
from agents_app.runs.queue import find_agent
from agents_app.setup.connecting import model_names
from agents_app.setup.edit import change_agent, create_agent
from agents_app.setup.places import AGENT_LABELS
from agents_app.setup.tables import shown_agent
from agents_app.setup.versions import find_version, latest_version
from agents_app.tools.tool import unfit_to_observe
from agents_app.tools.toolbox import declared_tools
from sessions_app.actions.sessions import open_conversation
from sessions_app.llm.connections import read_spec
from sessions_app.log.registry import PAYLOAD_TYPES
from sessions_app.pages.forms import SeqField, TypedText, cleaned
from sessions_app.pages.responses import go_to
from sessions_app.values import JsonObject

_BUDGET = ("tokens_per_day", "cost_per_day")
_TRIGGER_KEYS = ("agent", "sessions", "event_type", "when")
_KEPT_IF_ABSENT = {"on": "on_agent"} | {
    key: key
    for key in (
        *("retention", "ignore_changes", "max_quiet", "debounce", "approval_timeout"),
        *("monitor_idle", "digest"),
    )
}
"""The keys that a post does not reset by leaving out their fields."""


class NewAgentForm(forms.Form):
    name = forms.CharField(max_length=64)
    model = forms.CharField()
    instructions = TypedText()
    memory = forms.BooleanField(required=False)


class SettingsForm(forms.Form):
    """Reads the fields. What makes them valid is for `AgentDefinition` to say, as in a file."""

    version = SeqField()
    instructions = TypedText()
    model = forms.CharField()
    summary_model = forms.CharField(required=False)
    fallback_model = forms.CharField(required=False)
    memory = forms.BooleanField(required=False)
    verdict = forms.BooleanField(required=False)
    every = forms.CharField(required=False)
    cron = forms.CharField(required=False)
    timezone = forms.CharField(required=False)
    observe = forms.CharField(required=False)
    ignore_changes = forms.CharField(required=False)
    max_quiet = forms.CharField(required=False)
    debounce = forms.CharField(required=False)
    tokens_per_day = forms.IntegerField(required=False, min_value=0, max_value=10**15)
    cost_per_day = forms.FloatField(label="Dollars per day", required=False, min_value=0)
    models = forms.Field(required=False, widget=forms.MultipleHiddenInput)
    any_model = forms.BooleanField(required=False)
    client_key = forms.BooleanField(required=False)
    approval_timeout = forms.CharField(required=False)
    on_pause = forms.CharField(required=False)
    retention = forms.CharField(required=False)
    monitor_idle = forms.CharField(required=False)
    digest = forms.CharField(required=False)

    def changes_from(self, seen: AgentDefinition) -> JsonObject:
        """Return only the edited keys, so that someone else's changes to the rest are kept."""
        values, shown = cleaned(self), _as_typed(seen)
        values["models"] = sorted(values["models"] or ())
        values["on"] = self._event_triggers()
        for key, field in _KEPT_IF_ABSENT.items():
            if field not in self.data:
                del shown[key]
        edited = {key: values[key] for key in shown if values[key] != shown[key]}
        changes = {k: None if v == "" else v for k, v in edited.items() if k not in _BUDGET}
        if changes.get("ignore_changes"):
            changes["ignore_changes"] = values["ignore_changes"].replace(",", " ").split()
        if edited.keys() & _BUDGET:
            changes["budget"] = {key: values[key] for key in _BUDGET if values[key] is not None}
        return changes

    def _event_triggers(self) -> list[JsonObject]:
        """Read the rows of events. One with no agent is empty, or has been removed."""
        data: Any = self.data
        columns = (data.getlist(f"on_{key}") for key in _TRIGGER_KEYS)
        rows = (zip(_TRIGGER_KEYS, row, strict=True) for row in zip(*columns, strict=False))
        tables = ({key: text.strip() for key, text in row if text.strip()} for row in rows)
        return [table for table in tables if "agent" in table]


@require_http_methods(["GET", "POST"])
def create(request: HttpRequest) -> HttpResponse:
    actor = administrator(request).actor
    if request.method == "GET":
        page = {"models": model_choices(), "is_first": not Agent.objects.exists()}
        return (
            render(request, "setup/new_agent.html", page) if page["models"] else redirect("models")
        )

    table = cleaned(NewAgentForm(request.POST))
    name = table.pop("name")
    with in_the_forms_words(name, AGENT_LABELS):
        create_agent(name, table, actor=actor)
    return go_to(request, open_conversation(name, request.user.get_username()).get_absolute_url())


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, name: str) -> HttpResponse:
    actor = administrator(request).actor
    agent = find_agent(name)
    if request.method == "GET":
        version = latest_version(agent)
        definition = version.definition
        tools = declared_tools(definition)
        observers = {name for name, tool in tools.items() if not unfit_to_observe(tool)}
        values = _as_typed(definition)
        page = {
            "agent": agent,
            "version": version,
            "values": values,
            "models": model_choices(),
            "observers": sorted(filter(None, {*observers, definition.observe})),
            "zones": sorted(available_timezones()),
            "triggers": [*values["on"], {"event_type": "ALERT"}],
            "agents": Agent.objects.order_by("name").values_list("name", flat=True),
            "event_types": sorted(PAYLOAD_TYPES.keys() - {"AUDIT"}),
        }
        return render(request, "setup/settings.html", page)

    form = SettingsForm(request.POST)
    seen = cleaned(form)["version"]
    with in_the_forms_words(name, AGENT_LABELS):
        changes = form.changes_from(find_version(agent, seen).definition)
        if "rehearse" in request.POST:
            if not agent.definition.can.be_run:
                changes.pop("instructions", None)  # Here they are only a description.
            return panel(request, candidate_with(agent, changes))
        with reporting_the_version(request, agent):
            change_agent(agent, changes, seen=seen, actor=actor)
    return go_to(request, reverse("agent", args=[name]))


def model_choices() -> dict[str, str]:
    return {name: read_spec(name).model for name in model_names()}


def _as_typed(definition: AgentDefinition) -> dict[str, Any]:
    """What each field holds, and so sends back if it is left alone."""
    shown = shown_agent(definition)
    instructions = shown.get("instructions", "")
    external = {
        "models": sorted(definition.other_models),
        "any_model": definition.any_model,
        "client_key": definition.client_key,
        "on_pause": definition.on_pause,
    }
    return {
        "instructions": instructions.replace("\r\n", "\n").replace("\r", "\n"),
        "model": definition.model,
        "summary_model": definition.summary_model or "",
        "fallback_model": definition.fallback_model or "",
        "memory": definition.memory,
        "verdict": definition.verdict,
        "every": typed_duration(definition.every) if definition.every else "",
        "cron": definition.cron or "",
        "timezone": definition.timezone,
        "observe": definition.observe or "",
        "ignore_changes": ", ".join(definition.ignore_changes),
        "max_quiet": typed_duration(definition.max_quiet),
        "on": [{"sessions": "main"} | trigger for trigger in shown.get("on", ())],
        "debounce": typed_duration(definition.debounce),
        "approval_timeout": typed_duration(definition.approval_timeout),
        "monitor_idle": typed_duration(definition.monitor_idle),
        "digest": definition.digest or "",
        "retention": typed_duration(definition.retention) if definition.retention else "",
        **definition.budget.model_dump(),
        **(external if definition.can.use_gateway else {}),
    }
