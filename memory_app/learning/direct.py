"""Consolidates a memory that comes with no session, by the API or over MCP. No model is asked."""

from collections.abc import Collection
from dataclasses import replace

from django.utils import timezone

from memory_app import store
from memory_app.content import Content, fingerprint
from memory_app.events import Result
from memory_app.learning.grounding import adds_nothing
from memory_app.learning.review import (
    FOR_EVERY_AGENT,
    NOBODY_SAID_IT,
    RETRACTED_BEFORE,
    Review,
    why_not_replace,
)
from memory_app.models import Memory, Status
from memory_app.resemblance import sharing_words
from memory_app.scopes import SHARED
from sessions_app.access.policy import Principal
from sessions_app.errors import NotFound


def remember_for_client(
    principal: Principal, content: Content, replaces: int | None, reviews: Collection[Review]
) -> tuple[Result, Memory]:
    """Store what a model that runs elsewhere asks for, under the rules for a model's memories.

    The console has not seen its conversation, so nothing shows that a person said it.
    """
    with store.writing():
        valid = Memory.objects.holding(timezone.now()).filter(scope__name=content.scope)
        old = valid.filter(pk=replaces).first() if replaces and replaces < 2**63 else None
        if replaces and old is None:
            raise NotFound(f"{content.scope} has no active memory {replaces} to replace.")
        reason = why_not_replace(old, content) or NOBODY_SAID_IT * ("tool_output" in reviews)
        if content.scope == SHARED and (principal.is_confined or "shared" in reviews):
            reason = FOR_EVERY_AGENT
        status = Status.PROPOSED if reason else Status.ACTIVE
        new = store.New(content, status, review_reason=reason, replaces=old)
        return consolidate(new, actor=principal.actor)


def consolidate(new: store.New, *, actor: str) -> tuple[Result, Memory]:
    """Store the memory, unless one of its scope says the same, or says a part of it.

    Only words are compared, so one that contradicts another is added beside it.
    """
    content = new.content
    with store.writing():
        in_scope = Memory.objects.filter(scope__name=content.scope)
        same = in_scope.filter(fingerprint=fingerprint(content.text))
        valid = in_scope.holding(timezone.now())
        # One with times of its own says more than its words.
        if not (content.valid_from or content.valid_until or new.replaces):
            near = valid.filter(valid_until=None, pk__in=sharing_words(content.text, content.scope))
            for known in (*same & valid.filter(valid_until=None), *near):
                if adds_nothing(content.text, known.text):
                    return "confirmed", known
            for known in near.filter(pinned=False) if new.status == Status.ACTIVE else ():
                if adds_nothing(known.text, content.text):
                    action, importance = "merged with a new statement", known.importance
                    changes = {
                        "text": content.text,
                        "importance": max(importance, content.importance),
                    }
                    return "merged", store.revise(known, actor=actor, action=action, **changes)

        if new.status == Status.ACTIVE and same.filter(status=Status.RETRACTED).exists():
            new = replace(new, status=Status.PROPOSED, review_reason=RETRACTED_BEFORE)
        if new.status == Status.PROPOSED:
            waiting = same.filter(status=Status.PROPOSED, created_by=actor).first()
            return "proposed", waiting or store.add([new], actor=actor, action="proposed")[0]
        [memory] = store.add([replace(new, replaces=None)], actor=actor)
        if new.replaces:
            store.supersede(new.replaces, by=memory, actor=actor)
        return "superseded" if new.replaces else "added", memory
