"""Chooses the template that draws each piece of a thread, and tells it who wrote what."""

from django import template
from django.template.loader import select_template

from sessions_app.log.event import Event
from sessions_app.log.forwarded import is_in_models_place
from sessions_app.log.injected import split_user_text
from sessions_app.log.tool_errors import tool_failed
from sessions_app.log.withheld import Withheld
from sessions_app.pages.headings import RunHeading
from sessions_app.pages.pairing import ThreadRow
from sessions_app.pages.rows import Gap, Piece

register = template.Library()
register.filter("tool_failed", tool_failed)
register.filter("user_text", split_user_text)
register.filter("has_in_models_place", is_in_models_place)

PLAIN = "events/plain.html"
_TEMPLATES = {ThreadRow: "thread/row.html", RunHeading: "thread/run.html", Gap: "thread/gap.html"}


@register.filter
def piece_template(piece: Piece) -> str:
    return _TEMPLATES[type(piece)]


@register.filter
def event_template(event: Event) -> object:
    if isinstance(event, Withheld):
        return "events/withheld.html"
    if event.body is None:
        return PLAIN
    return select_template(
        [event.body.template or f"events/{event.event_type.lower()}.html", PLAIN]
    )
