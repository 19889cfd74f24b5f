"""Presets for the senders of webhooks, what to paste into each, and the change of one webhook."""

import secrets
import shlex
from base64 import b64encode
from dataclasses import dataclass

from django.urls import reverse

from agents_app.definition.webhooks import Scheme, Webhook
from agents_app.models import Agent
from agents_app.setup.edit import change_agent, require_same
from agents_app.setup.tables import shown_agent
from agents_app.setup.versions import find_version
from agents_app.triggers.webhooks.receive import find_webhook
from sessions_app.access.links import absolute
from sessions_app.values import JsonObject, dumps


@dataclass(frozen=True)
class Preset:
    title: str
    summary: str
    table: JsonObject


_FIRING = {"verify": "bearer", "when": "payload.status == 'firing'", "session": "payload.groupKey"}
_ALERT = "status: status, since: startsAt, labels: labels, annotations: annotations"
PRESETS = {
    "alertmanager": Preset(
        "Alertmanager",
        "A session for each group of alerts",
        _FIRING
        | {
            "name": "alertmanager",
            "title": "payload.alerts[0].labels.alertname",
            "select": f"{{alerts: alerts[].{{{_ALERT}}}}}",
        },
    ),
    "grafana": Preset(
        "Grafana",
        "The same, from Grafana Alerting",
        _FIRING
        | {
            "name": "grafana",
            "title": "payload.title",
            "select": f"{{alerts: alerts[].{{{_ALERT}, values: values, panel: panelURL}}}}",
        },
    ),
    "github": Preset(
        "GitHub",
        "A session for each new issue or pull request",
        {
            "name": "github",
            "verify": "github",
            "when": "event in ['issues', 'pull_request'] "
            "&& payload.action in ['opened', 'reopened']",
            "session": "(has(payload.issue) ? payload.issue : payload.pull_request).html_url",
            "title": "(has(payload.issue) ? payload.issue : payload.pull_request).title",
            "select": "{action: action, repository: repository.full_name, item: "
            "(issue || pull_request).{url: html_url, author: user.login, "
            "title: title, body: body}}",
        },
    ),
    "other": Preset("Another sender", "Any JSON", {"name": "events", "verify": "bearer"}),
}


def new_secret(scheme: Scheme) -> str:
    if scheme == "standard":
        return "whsec_" + b64encode(secrets.token_bytes(24)).decode()
    return secrets.token_hex(24)


def address_of(agent: Agent, webhook: Webhook) -> str:
    return absolute(reverse("hook", args=[agent.name, webhook.name]))


def bearer_snippets(agent: Agent, webhook: Webhook, secret: str) -> dict[str, str]:
    """Write a receiver for Alertmanager's configuration, and a command that posts a test alert."""
    address, header = address_of(agent, webhook), shlex.quote(f"Authorization: Bearer {secret}")
    alert = {"status": "firing", "labels": {"alertname": "Test"}}
    test = {"status": "firing", "groupKey": "test", "title": "Test", "alerts": [alert]}
    return {
        "receiver": f"- name: {dumps(agent.name)}\n  webhook_configs:\n    - url: {address}\n"
        f"      http_config:\n        authorization:\n          credentials: {dumps(secret)}",
        "curl": f"curl {address} \\\n  -H {header} \\\n  -d {shlex.quote(dumps(test))}",
    }


def table_of_webhook(agent: Agent, name: str) -> JsonObject:
    """Return the webhook's table, with a mask for its secret."""
    place = agent.definition.webhooks.index(find_webhook(agent, name))
    return dict(shown_agent(agent.definition)["webhooks"][place])


def replace_webhook(
    agent: Agent, name: str | None, new: JsonObject | None, *, seen: int, actor: str
) -> None:
    """Replace a webhook. With no `name` this adds one, and with no `new` it removes one."""
    tables = shown_agent(agent.definition).get("webhooks", [])
    place = len(tables)
    if name:
        now, then = find_webhook(agent, name), find_version(agent, seen).definition.webhook(name)
        require_same(agent, f"the webhook {name}", then, now)
        place = agent.definition.webhooks.index(now)
    tables[place : place + 1] = [] if new is None else [new]
    change_agent(agent, {"webhooks": tables or None}, seen=None, actor=actor)
