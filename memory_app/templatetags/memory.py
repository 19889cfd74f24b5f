"""What the navigation shows of memory."""

from django import template

from memory_app.models import Memory, Status

register = template.Library()


@register.simple_tag
def memories_to_review() -> int:
    return Memory.objects.filter(status=Status.PROPOSED).count()
