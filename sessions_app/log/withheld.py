"""The placeholder that a reader gets for an event which they may not read."""

from dataclasses import fields

from sessions_app.log.event import Event
from sessions_app.values import dumps


class Withheld(Event):
    """The event's envelope, without its payload."""

    body = None
    is_withheld = True


def withhold(event: Event) -> Withheld:
    """Make an event's placeholder. It keeps a call's id, so that a call still finds its result."""
    kept = {key: value for key, value in event.payload.items() if key == "call_id"}
    envelope = {field.name: getattr(event, field.name) for field in fields(Event)}
    envelope["stored"] = dumps(kept)
    return Withheld(**envelope)
