"""A webhook's page, with its recent deliveries, and the form that adds, edits or removes one."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agents_app.access import administrator, agent_for
from agents_app.models import Agent
from agents_app.pages.history import VersionForm
from agents_app.pages.outcomes import reporting_the_version
from agents_app.pages.wording import in_the_forms_words, with_labels
from agents_app.runs.queue import find_agent
from agents_app.setup.places import WEBHOOK_LABELS
from agents_app.setup.versions import latest_version
from agents_app.setup.webhooks import (
    PRESETS,
    address_of,
    bearer_snippets,
    new_secret,
    replace_webhook,
    table_of_webhook,
)
from agents_app.triggers.webhooks.receive import find_webhook, recent_deliveries
from sessions_app.access.policy import principal_of
from sessions_app.pages.forms import cleaned
from sessions_app.pages.responses import go_to
from sessions_app.values import JsonObject

_SECRET_KEYS = ("secret", "secret_env")


class WebhookForm(VersionForm):
    """Reads the fields. What makes a webhook valid is for `Webhook` to say, as in a file."""

    name = forms.CharField()
    verify = forms.CharField()
    secret = forms.CharField(required=False)
    renew = forms.BooleanField(required=False)
    when = forms.CharField(required=False)
    session = forms.CharField(required=False)
    title = forms.CharField(required=False)
    select = forms.CharField(required=False)
    delivery_id = forms.CharField(required=False)
    max_sessions = forms.IntegerField(label=WEBHOOK_LABELS["max_sessions"], required=False)

    def table(self, stored: JsonObject) -> JsonObject:
        """Build the webhook's table. Its secret is the one typed, or stored, or else a new one."""
        values = cleaned(self)
        if not values["session"]:
            values["max_sessions"] = None
        table = {key: values[key] for key in WEBHOOK_LABELS if values[key] not in ("", None)}
        if "secret" in table:
            return table
        if stored and not values["renew"]:
            return table | {key: stored[key] for key in _SECRET_KEYS if key in stored}
        return table | {"secret": new_secret(values["verify"])}


@require_safe
@never_cache
def show(request: HttpRequest, name: str, webhook: str) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_for(principal, name)
    principal.require_reading("A delivery", "TRIGGER")
    return _page(request, agent, webhook)


@require_http_methods(["GET", "POST"])
@never_cache
def edit(request: HttpRequest, name: str, webhook: str = "") -> HttpResponse:
    actor = administrator(request).actor
    agent = find_agent(name)
    if request.method == "GET":
        version = latest_version(agent)
        preset = PRESETS.get(request.GET.get("preset", ""), PRESETS["other"])
        values = table_of_webhook(agent, webhook) if webhook else preset.table
        page = {"agent": agent, "version": version, "webhook": webhook, "values": values}
        return render(request, "webhooks/form.html", page | {"presets": PRESETS, "preset": preset})

    form = WebhookForm(request.POST)
    stored = table_of_webhook(agent, webhook) if webhook else {}
    table = form.table(stored)
    with in_the_forms_words(name, WEBHOOK_LABELS), reporting_the_version(request, agent):
        replace_webhook(agent, webhook or None, table, seen=cleaned(form)["version"], actor=actor)
    if table.get("secret") == stored.get("secret"):
        return go_to(request, reverse("webhook", args=[name, table["name"]]))
    return _page(request, agent, table["name"], secret=table["secret"])


@require_POST
def remove(request: HttpRequest, name: str, webhook: str) -> HttpResponse:
    actor = administrator(request).actor
    seen = cleaned(VersionForm(request.POST))["version"]
    agent = find_agent(name)
    with in_the_forms_words(name, {}), reporting_the_version(request, agent):
        replace_webhook(agent, webhook, None, seen=seen, actor=actor)
    return go_to(request, reverse("agent", args=[name]))


def _page(request: HttpRequest, agent: Agent, name: str, secret: str = "") -> HttpResponse:
    """Draw the webhook's page. A `secret` that has just been saved is shown this once."""
    principal, webhook = principal_of(request), find_webhook(agent, name)
    deliveries = [
        (
            each,
            each.session and principal.shown(each.session),
            with_labels(each.detail, WEBHOOK_LABELS),
        )
        for each in recent_deliveries(agent, webhook)
    ]
    page = {
        "principal": principal,
        "agent": agent,
        "webhook": table_of_webhook(agent, name),
        "verify": webhook.verify,
        "max_sessions": webhook.max_sessions,
        "address": address_of(agent, webhook),
        "secret": secret,
        **bearer_snippets(agent, webhook, secret),
        "deliveries": deliveries,
    }
    return render(request, "webhooks/page.html", page)
