"""The rules by which a model's memory must wait for a person's review."""

from collections.abc import Collection
from typing import Literal

from memory_app.content import Content, substance
from memory_app.learning.authorship import has_strangers
from memory_app.models import Memory
from memory_app.scopes import SHARED, own_scope
from sessions_app.models import Session

Review = Literal["tool_output", "shared"]
"""The rules that an agent's file may turn off."""

FOR_EVERY_AGENT = "Every agent would read it."
NOBODY_SAID_IT = "No person said this. It rests on tool output or on the model's own words."
RETRACTED_BEFORE = "An operator retracted these same words before."


def why_review(
    session: Session,
    reviews: Collection[Review],
    content: Content,
    replaced: Memory | None,
    *,
    grounded: bool,
) -> str:
    """Say why a memory needs review, or return nothing if it may take effect at once."""
    if session.user and content.scope != own_scope(session):
        return "It comes from one user's conversation, and would reach other users."
    if has_strangers(session) and not grounded:
        return "No operator said it, and the session has no user whose scope could hold it."
    if reason := why_not_replace(replaced, content):
        return reason
    if not grounded and "tool_output" in reviews:
        return NOBODY_SAID_IT
    if content.scope == SHARED and "shared" in reviews:
        return FOR_EVERY_AGENT
    return ""


def why_not_replace(replaced: Memory | None, content: Content) -> str:
    if replaced and replaced.pinned:
        return "It would replace a pinned memory."
    if replaced and substance(replaced.text).isdisjoint(substance(content.text)):
        return "It would replace a memory with which it shares no word."
    return ""
