"""The words that the pages have for the keys of an agent file."""

from agents_app.setup.hide_secrets import Place

AGENT_LABELS = {
    "instructions": "Instructions",
    "model": "Model",
    "summary_model": "Model for summaries and memory",
    "fallback_model": "Fallback model",
    "memory": "Remember people and facts",
    "verdict": "End each run with a verdict",
    "every": "Every",
    "cron": "Cron",
    "timezone": "Time zone",
    "observe": "Observe",
    "ignore_changes": "Ignore changes in",
    "max_quiet": "Skip runs for at most",
    "on": "Events of other agents",
    "debounce": "Debounce",
    "webhooks": "Webhooks",
    "budget": "Budget",
    "budget.tokens_per_day": "Tokens per day",
    "budget.cost_per_day": "Dollars per day",
    "models": "Further models",
    "any_model": "Let the client choose any model",
    "client_key": "Use the client's own key or login",
    "approval_timeout": "Wait for approval",
    "retention": "Erase after",
    "on_pause": "While paused",
    "notify": "Channels",
    "escalate_to": "Escalate to",
    "escalate_after": "Escalate after",
    "notify_env": "Notifications",
    "tools": "Tools",
    "rules": "Rules",
    "monitors": "Monitors",
    "monitor_idle": "Check a conversation after",
    "digest": "Digest",
}
MODEL_LABELS = {
    "base_url": "Address",
    "api_key": "API key",
    "api_key_env": "API key",
    "model": "Model",
    "context_window": "Context window",
    "protocol": "Protocol",
}
TOOL_LABELS = {
    "name": "Name",
    "description": "Description",
    "method": "Method",
    "url": "Address",
    "effect": "Effect",
    "parameters": "Parameters",
    "select": "Select",
    "timeout": "Time limit",
    "headers": "Headers",
}
WEBHOOK_LABELS = {
    "name": "Name",
    "verify": "Verify by",
    "secret": "Secret",
    "when": "When",
    "session": "Session",
    "title": "Title",
    "select": "Select",
    "max_sessions": "Sessions at once",
    "delivery_id": "Delivery id",
}
RULE_LABELS = {
    "tool": "Tool",
    "when": "When",
    "then": "Then",
    "reason": "Reason",
    "max_per_run": "Most calls per run",
    "max_calls": "Most calls per period",
    "per": "Period",
    "cooldown": "Cooldown",
    "requires": "Requires",
    "resource": "Resource",
}
MONITOR_LABELS = {
    "name": "Name",
    "question": "Question",
    "when": "Condition",
    "reason": "Reason",
    "sample": "Share to check",
}
_OWNERS = {"tools": "the tool", "mcp": "the MCP server", "webhooks": "the webhook"}


def place_in_words(place: Place) -> str:
    """Name a place in an agent's or a model's table, as in "Bearer token of the tool refund"."""
    match place:
        case ("tools" | "mcp" | "webhooks" as kind, name, *rest):
            return f"{place_in_words(tuple(rest))} of {_OWNERS[kind]} {name}"
        case ("rules", index, key):
            return f"{RULE_LABELS[key]} of rule {int(index) + 1}"
        case ("headers", name):
            return "Bearer token" if name == "Authorization" else f"Header {name}"
        case ("env", name):
            return f"Variable {name}"
    labels = AGENT_LABELS | MODEL_LABELS | WEBHOOK_LABELS | TOOL_LABELS
    return ".".join((labels.get(place[0], place[0]), *place[1:]))
