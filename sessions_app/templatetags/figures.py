"""Numbers, times and names, as the pages write them."""

from datetime import UTC, datetime

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

register = template.Library()


@register.filter
def number(value: int | None) -> str:
    return f"{value or 0:,}"


@register.filter
def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    if milliseconds < 120_000:
        return f"{milliseconds / 1000:.1f} s"
    return f"{milliseconds / 60_000:,.0f} min"


@register.filter
def span(seconds: float) -> str:
    """A length of time, roughly, in the largest unit of which it has two."""
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


@register.filter
def dollars(cost: float) -> str:
    if 0 < cost < 0.0001:
        return "<$0.0001"
    return f"${cost:.4f}" if cost < 1 else f"${cost:,.2f}"


@register.filter
def moment(when: datetime) -> SafeString:
    """A `<time>` element in UTC, which the script rewrites in the reader's own time zone."""
    stamp = when.astimezone(UTC).isoformat(timespec="milliseconds")
    return SafeString(f'<time datetime="{stamp}">{stamp[11:19]} UTC</time>')


@register.filter
def from_now(when: datetime) -> SafeString:
    """A moment that the script rewrites as "3 min ago" or "in 20 s", and keeps current."""
    return format_html('<span class="from-now">{}</span>', moment(when))


@register.filter
def who(actor: str) -> str:
    return actor.removeprefix("user:")


@register.filter
def short_id(identifier: str) -> str:
    """The end of an id, since ids that sort by time all begin alike."""
    return identifier if len(identifier) <= 16 else identifier[-8:]


@register.filter
def type_name(event_type: str) -> str:
    return event_type.removesuffix("_MSG").replace("_", " ").capitalize()
