"""Chooses what draws each piece of a thread, and tells it who wrote what."""

from typing import Any

from django import template

from sessions_app.log.event import Event
from sessions_app.log.forwarded import is_in_models_place
from sessions_app.log.injected import split_user_text
from sessions_app.log.tool_errors import tool_failed
from sessions_app.log.withheld import Withheld
from sessions_app.pages.drawing import Macro, Page, macros
from sessions_app.pages.headings import RunHeading
from sessions_app.pages.pairing import ThreadRow
from sessions_app.pages.rows import Gap, Piece

register = template.Library()
register.filter("tool_failed", tool_failed)
register.filter("user_text", split_user_text)
register.filter("has_in_models_place", is_in_models_place)

PLAIN = "events/plain.html"
_MACROS = {ThreadRow: "row", RunHeading: "run", Gap: "gap"}


@register.simple_tag(takes_context=True)
def draw(context: template.Context, macro: str, *arguments: Any) -> str:
    """Call a macro, which is named as `file.macro`."""
    file, _, name = macro.partition(".")
    return macros(file)[name](Page(context), *arguments)


@register.filter
def piece_template(piece: Piece) -> Macro:
    return macros("pieces")[_MACROS[type(piece)]]


@register.filter
def event_template(event: Event) -> Macro:
    """The macro of the event's type or, if it has none, one that includes its Django template."""
    if isinstance(event, Withheld):
        name = "events/withheld.html"
    elif event.body is None:
        name = PLAIN
    elif macro := macros("events").get(event.event_type):
        return macro
    else:
        name = event.body.template or f"events/{event.event_type.lower()}.html"
    return lambda page, **values: page.include(name, PLAIN, **values)
