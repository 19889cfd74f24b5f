"""Says in a few words, for the agent and its thread, how a definition has changed."""

from collections.abc import Iterator

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.fields import spoken
from agents_app.definition.rules import Rule
from sessions_app.log.token_count import clip
from sessions_app.values import dumps

REVIEW_KEYS = {"monitors", "monitor_idle", "digest"}
"""How an agent is watched, which it is not told."""
_NAMED_KINDS = {"tools": "tool", "mcp": "MCP server", "webhooks": "webhook", "monitors": "monitor"}


def describe_changes(
    old: AgentDefinition, new: AgentDefinition, *, for_the_agent: bool = False
) -> Iterator[str]:
    """Yield a sentence for each change. What may hold secrets, as a tool may, is only named."""
    for key, attribute in AgentDefinition.attributes().items():
        before, after = getattr(old, attribute), getattr(new, attribute)
        if before == after or (for_the_agent and key in REVIEW_KEYS):
            continue
        if key in ("instructions", "folders"):
            yield f"The {key} were changed."
        elif kind := _NAMED_KINDS.get(key):
            was, now = ({each.name: each for each in side} for side in (before, after))
            for name in was | now:
                if was.get(name) != now.get(name):
                    verb = "added" if name not in was else "changed" if name in now else "removed"
                    yield f"The {kind} {name} was {verb}."
        elif key == "notify":
            yield f"Notifications now go to {_channels(new)}."
        elif key == "rules":
            for verb, these, others in (("removed", before, after), ("added", after, before)):
                for rule in these:
                    if rule not in others:
                        yield f"A rule was {verb}: {_worded(rule)}"
        else:
            yield f"{key} went from {_quoted(old, key)} to {_quoted(new, key)}."


def _channels(definition: AgentDefinition) -> str:
    if definition.notify is None:
        return "the default channels"
    return (
        "; ".join(f"{each.channel} ({each.summary})" for each in definition.notify) or "no channel"
    )


def _worded(rule: Rule) -> str:
    """Quote a rule whole, or by its reason if it is long."""
    whole = dumps(rule.model_dump(exclude_unset=True))
    return (
        f"{rule.then} on {rule.tool}. {rule.reason}" if rule.reason and len(whole) > 200 else whole
    )


def _quoted(definition: AgentDefinition, key: str) -> str:
    attribute = AgentDefinition.attributes()[key]
    value = definition.model_dump(mode="json", include={attribute})[key]
    if value is not None and _is_a_duration(attribute):
        return spoken(value)
    return "nothing" if value is None else clip(dumps(value), 300, "…")


def _is_a_duration(key: str) -> bool:
    """Tell a duration by its type: no other number at this level may be fractional."""
    return "float" in str(AgentDefinition.model_fields[key].annotation)
