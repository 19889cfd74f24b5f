"""Which events repeat the content of others, and so need the right to read those too. Pure."""

from collections.abc import Collection

from sessions_app.errors import Invalid
from sessions_app.log.event import Event
from sessions_app.log.registry import PAYLOAD_TYPES, Payload

_CONVERSATION = ("USER_MSG", "ASSISTANT_MSG", "OBSERVATION", "TOOL_CALL", "TOOL_RESULT")
_DRAWS_ON: dict[str, Collection[str]] = {
    "ALERT": ("TOOL_CALL", "OBSERVATION", "RUN_ENDED"),
    "ALERT_ACKNOWLEDGED": ("ALERT", "WARNING"),
    "APPROVAL_DECIDED": ("TOOL_CALL",),
    "APPROVAL_REQUESTED": ("TOOL_CALL", "ASSISTANT_MSG", "OBSERVATION", "APPROVAL_DECIDED"),
    "GATEWAY_REQUEST": (*_CONVERSATION, "INSTRUCTIONS"),
    "MEMORIES_PINNED": ("MEMORIES_RECALLED",),
    "MEMORIES_RECALLED": (*_CONVERSATION, "FEEDBACK", "TRIGGER"),
    "MEMORIES_WRITTEN": ("MEMORIES_RECALLED",),
    "MEMORY_WITHDRAWN": ("MEMORIES_RECALLED",),
    "ORDER_RETIRED": ("FEEDBACK",),
    "STATE": ("TOOL_CALL",),
    "TOOL_STARTED": ("TOOL_CALL",),
}


def grantable_types() -> frozenset[str]:
    """The audit log is for admins, whom no group restricts."""
    return frozenset(PAYLOAD_TYPES.keys() - {"AUDIT"})


def check_types(names: Collection[str]) -> None:
    if unknown := set(names) - grantable_types():
        known = ", ".join(sorted(grantable_types()))
        raise Invalid(f"{min(unknown)[:64]!r} is not an event type. They are {known}.")


def context_types() -> frozenset[str]:
    """Every type that a model can be sent."""
    noted = (name for name, payload in PAYLOAD_TYPES.items() if payload.note is not Payload.note)
    return frozenset({*noted, *_CONVERSATION, "INSTRUCTIONS"})


def needed_for(event_type: str) -> frozenset[str]:
    """The type itself, and all that it draws on, directly or not."""
    needed, pending = set(), [event_type]
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += context_types() if name == "SUMMARY" else _DRAWS_ON.get(name, ())
    return frozenset(needed)


def readable_with(granted: frozenset[str]) -> frozenset[str]:
    return frozenset(name for name in granted if needed_for(name) <= granted)


def also_needed_for(event: Event) -> Collection[str]:
    """What this one event draws on, beyond what every event of its type does."""
    match event.event_type, event.payload:
        case ("TOOL_RESULT", {"paged": True}) | ("TRIGGER", {"source": _}):
            return grantable_types()  # A copy of another event, which may be of any type.
        case "RUN_ENDED", {"verdict": _}:
            return ("TOOL_CALL",)
        case "MODEL_CALL", {"inputs": {"so_far": so_far}} if so_far:
            return ("SUMMARY",)
        case "MODEL_CALL", {"inputs": {"known": known}} if known:
            return ("MEMORIES_RECALLED",)
    return ()
