"""An event in a few plain words, for a list or a graph that leads to the event itself."""

from sessions_app.log.event import Event
from sessions_app.log.withheld import Withheld


def preview(event: Event) -> str:
    if isinstance(event, Withheld):
        return "Hidden"
    if event.redacted:
        return "Redacted"
    return event.stored if event.body is None else event.body.preview_text()
