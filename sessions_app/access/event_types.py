"""Works out, from each payload's `draws_on`, which types a reader needs for an event. Pure."""

from collections.abc import Collection

from sessions_app.errors import Invalid
from sessions_app.log.event import Event
from sessions_app.log.registry import ALL_TYPES, CONTEXT_TYPES, CONVERSATION, PAYLOAD_TYPES, Payload


def grantable_types() -> frozenset[str]:
    """The types that a group can be given: all but the audit log's, which is for admins."""
    return frozenset(PAYLOAD_TYPES.keys() - {"AUDIT"})


def quotable_types() -> frozenset[str]:
    """The types whose words can end up in a request, or in another event."""
    return frozenset(name for name in grantable_types() if not is_private(name))


def is_private(event_type: str) -> bool:
    return PAYLOAD_TYPES.get(event_type, Payload).private


def check_types(names: Collection[str]) -> None:
    if unknown := set(names) - grantable_types():
        known = ", ".join(sorted(grantable_types()))
        raise Invalid(f"{min(unknown)[:64]!r} is not an event type. They are {known}.")


def context_types() -> frozenset[str]:
    """Every type that a model can be sent."""
    noted = (name for name, payload in PAYLOAD_TYPES.items() if payload.note is not Payload.note)
    return frozenset({*noted, *CONVERSATION, "INSTRUCTIONS"})


def needed_for(event_type: str) -> frozenset[str]:
    """The type itself, and all that it draws on, directly or not."""
    needed, pending = set(), [event_type]
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += _expanded(PAYLOAD_TYPES.get(name, Payload).draws_on)
    return frozenset(needed)


def readable_with(granted: frozenset[str]) -> frozenset[str]:
    return frozenset(name for name in granted if needed_for(name) <= granted)


def also_needed_for(event: Event) -> Collection[str]:
    """What this one event draws on, beyond what every event of its type does."""
    return _expanded(PAYLOAD_TYPES.get(event.event_type, Payload).also_draws_on(event.payload))


def partly_withheld_types() -> set[str]:
    """The searchable types of which some events need more than their type does.

    Such tool results are pages of the log, which are never indexed, so that type is not one.
    """
    return {
        name
        for name, payload in PAYLOAD_TYPES.items()
        if payload.searchable and payload.also_draws_on.__code__ != Payload.also_draws_on.__code__
    } - {"TOOL_RESULT"}


def _expanded(names: Collection[str]) -> Collection[str]:
    """Replace the wildcards of a `draws_on` with the types that they stand for."""
    if ALL_TYPES in names:
        return quotable_types()
    return {*names, *context_types()} - {CONTEXT_TYPES} if CONTEXT_TYPES in names else names
