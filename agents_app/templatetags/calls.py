"""Shows a tool call's arguments to a person, with nothing hidden, and where it was made."""

import json

from django import template
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from agents_app.oversight.call_view import view_of
from agents_app.oversight.visible_text import code_point, spelt_out
from sessions_app.access.policy import Principal
from sessions_app.models import Session

register = template.Library()
register.filter("call_view", view_of)


@register.filter
def visible(text: str) -> SafeString:
    """Escape text, and mark each character that could not be seen with its code point."""
    marked = spelt_out(escape(text), lambda each: f'<mark class="spelt">{code_point(each)}</mark>')
    return mark_safe(marked)


@register.filter
def visible_json(text: str) -> str:
    """Write those characters as JSON escapes, for JSON that a person edits."""
    return spelt_out(text, lambda each: json.dumps(each)[1:-1].replace("\x7f", r"\u007f"))


@register.filter
def title_for(session: Session, principal: Principal) -> str:
    return principal.shown(session).title
