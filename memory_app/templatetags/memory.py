"""What the navigation shows of memory."""

from django import template
from django.db.models.functions import Left

from memory_app.models import Memory, Status
from sessions_app.search.embedders import current_embedder

register = template.Library()


@register.simple_tag
def memories_to_review() -> int:
    return Memory.objects.filter(status=Status.PROPOSED).count()


@register.simple_tag
def unread_memories() -> int:
    """Count the latest memories that the embedder cannot read, if they are a tenth or more."""
    embedder = current_embedder()
    if embedder is None or not embedder.is_english_only:
        return 0
    latest = Memory.objects.filter(status=Status.ACTIVE).order_by("-pk")[:100]
    texts = list(latest.values_list(Left("text", 300), flat=True))
    unread = sum(not embedder.reads(text) for text in texts)
    return unread if unread * 10 >= len(texts) else 0
