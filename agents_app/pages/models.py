"""The pages that list, connect, test and remove models."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agents_app.access import administrator
from agents_app.models import Agent
from agents_app.pages.prices import PricesForm
from agents_app.pages.wording import in_the_forms_words
from agents_app.setup.agent_file import tables_in
from agents_app.setup.checkup import MAX_SECONDS, check_model
from agents_app.setup.connecting import (
    free_model_name,
    model_names,
    remove_model,
    revision_of,
    save_model,
    trial_connection,
)
from agents_app.setup.export import as_toml
from agents_app.setup.hide_secrets import HIDDEN
from agents_app.setup.model_list import offered_models
from agents_app.setup.places import MODEL_LABELS
from agents_app.setup.presets import OLLAMA, OTHER, PRESETS, Preset, preset_at
from agents_app.setup.tables import shown_model
from sessions_app.errors import Invalid, ModelError
from sessions_app.llm.connections import lost_secrets, read_spec
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.pages.forms import cleaned
from sessions_app.pages.responses import go_to
from sessions_app.values import JsonObject

_OWN_FIELDS = set(MODEL_LABELS)
_ADVICE_FOR_A_FORM = {
    "set api_key_env or api_key": "enter one above",
    "The API key in api_key": "The API key",
    "base_url usually": "The address usually",
    "base_url": "the address",
    'Set protocol = "responses"': "Choose Responses under “Name, protocol and other keys”",
    "Set context_window": "Set the context window",
}


class ModelForm(PricesForm):
    """Reads the fields. What makes a model valid is for `ModelSpec` to say, as in an agent file."""

    name = forms.CharField(max_length=64)
    protocol = forms.CharField()
    base_url = forms.CharField(label="Address")
    api_key = forms.CharField(label="API key", required=False)
    drop_key = forms.BooleanField(required=False)
    model = forms.CharField(required=False)
    context_window = forms.IntegerField(required=False, max_value=10**9)
    more = forms.CharField(label="Other keys", required=False, max_length=200_000)

    def table(self, stored: JsonObject) -> JsonObject:
        values = cleaned(self)
        try:
            others = tables_in(values["more"])
        except Invalid as mistake:
            raise Invalid(f"Other keys: {mistake}") from None
        table = self._with_fields(others, stored)
        if overridden := [key for key, value in others.items() if table.get(key) != value]:
            raise Invalid(
                f"Other keys: {overridden[0]} has a field of its own. Give it only there."
            )
        return table

    def _with_fields(self, others: JsonObject, stored: JsonObject) -> JsonObject:
        values = self.cleaned_data
        table = others | {key: values[key] for key in _OWN_FIELDS if values.get(key)}
        if prices := self.prices():
            table["prices"] = prices
        # An address that was left to its default is not changed by being shown.
        if stored and "base_url" not in stored and values["base_url"] == _default_url(table):
            del table["base_url"]
        if values["api_key"] or values["drop_key"]:
            return table | {"api_key": values["api_key"]}
        return table | {key: stored[key] for key in ("api_key", "api_key_env") if key in stored}


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    administrator(request)
    definitions = {agent.name: agent.definition for agent in Agent.objects.order_by("name")}
    models = [
        (name, read_spec(name), [a for a, d in definitions.items() if name in d.models])
        for name in model_names()
    ]
    return render(request, "setup/models.html", {"models": models})


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    """Show a model's form, or list, test or save from it. Only a button contacts a server."""
    actor = administrator(request).actor
    stored = shown_model(name) if name else {}
    preset = (
        preset_at(read_spec(name)) if name else PRESETS.get(request.GET.get("preset", ""), OTHER)
    )
    if request.method == "GET":
        return render(request, "setup/model.html", _page(name, stored, preset))

    form = ModelForm(request.POST)
    table = form.table(stored)
    name = name or form.cleaned_data["name"]
    with in_the_forms_words(name, MODEL_LABELS):
        if "list" in request.POST:
            return _list(request, name, table)
        if "model" not in table:
            raise Invalid("Choose a model first: press List models, or type its name.")
        if "save" not in request.POST:
            return _test(request, name, table, preset, actor)
        if preset is OLLAMA and "context_window" not in table:
            raise Invalid(
                "Ollama cuts a long prompt without an error, so the console must know its context "
                "window. Press Test, which finds it."
            )
        seen = form.cleaned_data["revision"]
        save_model(name, table, seen=seen, actor=actor)
    if not stored and not Agent.objects.exists():
        return go_to(request, f"{reverse('new-agent')}?model={name}")
    is_same = revision_of(name) == seen
    said = f"Nothing was changed: {name} was like this already." if is_same else f"Saved {name}."
    messages.success(request, said)
    return go_to(request, reverse("models"))


@require_POST
def remove(request: HttpRequest, name: str) -> HttpResponse:
    seen = request.POST.get("revision") or None
    remove_model(name, actor=administrator(request).actor, seen=seen)
    messages.success(request, f"Removed {name}.")
    return go_to(request, reverse("models"))


def _page(name: str, stored: JsonObject, preset: Preset) -> dict[str, object]:
    table = stored or preset.table
    others = {key: value for key, value in table.items() if key not in {*_OWN_FIELDS, "prices"}}
    return {
        "is_new": not name,
        "is_first": not name and not Agent.objects.exists(),
        "name": name or free_model_name("main" if preset is OTHER else preset.key),
        "preset": preset,
        "protocols": PROTOCOLS.values(),
        "values": {"base_url": _default_url(table)} | table,
        "has_key": stored.get("api_key") == HIDDEN,
        "is_key_lost": bool(name) and ("api_key",) in lost_secrets(name),
        "more": as_toml(others),
        "revision": revision_of(name),
        "max_seconds": MAX_SECONDS,
    }


def _default_url(table: JsonObject) -> str:
    return PROTOCOLS[table.get("protocol", "openai")].provider_url


def _list(request: HttpRequest, name: str, table: JsonObject) -> HttpResponse:
    chosen, offered, problem = table.get("model", ""), [], ""
    try:
        offered = offered_models(trial_connection(name, table | {"model": chosen or "-"}))
    except ModelError as error:
        problem = _for_a_form(str(error))
    page = {"chosen": chosen, "offered": offered, "problem": problem, "was_asked": True}
    return render(request, "setup/offered.html", page)


def _test(
    request: HttpRequest, name: str, table: JsonObject, preset: Preset, actor: str
) -> HttpResponse:
    report = check_model(trial_connection(name, table), preset, actor=actor)
    findings = [(finding, _for_a_form(finding.text)) for finding in report.findings]
    is_news = report.context_window not in (None, table.get("context_window"))
    page = {"report": report, "findings": findings, "sets_window": is_news}
    return render(request, "setup/checkup.html", page)


def _for_a_form(advice: str) -> str:
    for in_a_file, in_a_form in _ADVICE_FOR_A_FORM.items():
        advice = advice.replace(in_a_file, in_a_form)
    return advice
