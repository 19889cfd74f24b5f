"""Reads a delivery's body, and applies the webhook's expressions to it."""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_to_bytes

from agents_app.definition.webhooks import Webhook
from agents_app.events import Trigger
from agents_app.expressions import Unevaluable, evaluate, is_true
from agents_app.selection import select
from sessions_app.actions.sessions import as_title
from sessions_app.errors import Invalid
from sessions_app.masking.mask import mask_value
from sessions_app.sandbox import TooCostly, limited
from sessions_app.values import JsonObject, dumps, storable


class Filtered(Exception):
    """The webhook's `when` does not let the delivery in. The message says why."""


@dataclass(frozen=True)
class Reading:
    trigger: Trigger
    session_key: str
    """Empty for the main session."""
    delivery_id: str
    remarks: list[str]
    """What could not be worked out, and what was done instead."""


def read_delivery(webhook: Webhook, body: bytes, event: str) -> Reading:
    """`event` is the kind of delivery, from a sender that names it in a header."""
    event = event if re.fullmatch(r"\w{1,64}", event, re.ASCII) else ""
    variables = {"payload": _parsed(body), "event": event}
    try:
        if webhook.when and not is_true(webhook.when, variables):
            raise Filtered("`when` is false" + (f" for this `{event}` event." if event else "."))
    except Unevaluable as cause:
        raise Filtered(f"`when` has no value: {cause}.") from None

    remarks: list[str] = []

    def text_of(key: str, otherwise: str) -> str:
        try:
            value = evaluate(source, variables) if (source := getattr(webhook, key)) else None
        except Unevaluable:
            remarks.append(f"`{key}` has no value, so {otherwise}.")
            return ""
        return "" if value is None else value if isinstance(value, str) else _as_text(value)

    session_key = text_of("session", "it went to the main session")
    title = as_title(text_of("title", "it has none") or session_key or event or webhook.name)
    delivery_id = text_of("delivery_id", "a repeat may not be noticed")
    payload = _selected(webhook, mask_value(variables["payload"]), remarks)
    trigger = Trigger(reason=title, payload=payload, webhook=webhook.name)
    return Reading(trigger, session_key, delivery_id, remarks)


def _parsed(body: bytes) -> Any:
    if body.startswith(b"payload="):  # Unless told otherwise, GitHub puts its JSON in a form.
        body = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
    try:
        return storable(json.loads(body))
    except (ValueError, RecursionError):
        raise Invalid("The body is not JSON.", code="not_json") from None


def _as_text(value: Any) -> str:
    """Write a value so that equal maps are equal texts, whatever the order of their keys."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)


def _selected(webhook: Webhook, payload: Any, remarks: list[str]) -> JsonObject:
    """Pick what the model reads. It is always an object, and so one line of JSON."""
    if webhook.select:
        try:
            picked = json.loads(limited(select, f"[{webhook.select}]", dumps(payload)))[0]
        except (ValueError, TooCostly):
            picked = None
        if picked is None:
            remarks.append("`select` picked nothing, so the agent reads the whole payload.")
        else:
            payload = picked
    return payload if isinstance(payload, dict) else {"value": payload}
