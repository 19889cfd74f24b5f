"""The placeholder that a reader gets for an event which they may not read."""

from dataclasses import fields

from sessions_app.log.event import Event
from sessions_app.log.forwarded import GATEWAY_REQUEST
from sessions_app.values import dumps


class Withheld(Event):
    """The event's envelope, without its payload."""

    body = None
    is_withheld = True


def withhold(event: Event) -> Withheld:
    """Make an event's placeholder.

    It keeps a call's id, so that the call finds its result, and the fixed word that folds a run.
    """
    placing = "aside" if event.event_type == GATEWAY_REQUEST else "call_id"
    kept = {key: value for key, value in event.payload.items() if key == placing}
    envelope = {field.name: getattr(event, field.name) for field in fields(Event)}
    envelope["stored"] = dumps(kept)
    return Withheld(**envelope)
