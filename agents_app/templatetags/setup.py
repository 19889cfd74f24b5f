"""What the first visit needs to know, and advice that names commands."""

import re

from django import template
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from agents_app.models import Agent
from agents_app.pages.lost_secrets import LostSecret, every_lost_secret
from agents_app.pages.wording import with_labels
from agents_app.setup.connecting import model_names
from agents_app.setup.presets import PRESETS, Preset

register = template.Library()
register.simple_tag(model_names)
register.filter("with_labels", with_labels)


@register.simple_tag
def lost_secrets() -> list[LostSecret]:
    return list(every_lost_secret())


@register.simple_tag
def presets() -> list[Preset]:
    return list(PRESETS.values())


@register.filter
def has_a_file(agent: Agent) -> bool:
    return agent.versions.filter(from_file=True).exists()


@register.filter
def with_code(text: str) -> SafeString:
    """Escape the text, and mark up what stands between backticks as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))
