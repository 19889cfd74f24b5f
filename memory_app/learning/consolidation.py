"""Settles one proposal of a model: adds, confirms, merges, supersedes, or sends it to review."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from django.utils import timezone

from memory_app import store
from memory_app.content import MAX_ENTITIES, Content, content_of, fingerprint
from memory_app.events import Outcome, Result
from memory_app.learning.authorship import own_words, vouches
from memory_app.learning.grounding import (
    Evidence,
    adds_nothing,
    could_restate,
    echoes,
    is_grounded,
)
from memory_app.learning.review import RETRACTED_BEFORE, Review, why_review
from memory_app.models import Memory, Status
from memory_app.scopes import SHARED, scopes_of
from sessions_app.log.event import Event
from sessions_app.models import Session

Relation = Literal["repeats", "extends", "replaces"]

MAX_PROPOSAL_CHARS = 1_000


@dataclass(frozen=True)
class Proposal:
    content: Content
    sources: Sequence[Event]
    relation: Relation | None = None
    other: int | None = None
    """The id of the memory that `relation` is to."""


@dataclass(frozen=True)
class Consolidator:
    session: Session
    reviews: Collection[Review]
    known: Sequence[str]
    """The memories that the model has read, and could therefore be echoing."""
    outside: frozenset[str] | None

    @property
    def actor(self) -> str:
        return f"agent:{self.session.agent}"

    def settle(self, proposal: Proposal) -> Outcome:
        with store.writing():
            return self._settle(proposal, self._target(proposal))

    def _settle(self, proposal: Proposal, target: Memory | None) -> Outcome:
        content = proposal.content
        if target and target.scope.name == SHARED and not self.session.user:
            content = content.model_copy(update={"scope": SHARED})
        if target and target.scope.name != content.scope:
            target = None
        said = [own_words(e) for e in proposal.sources if vouches(self.session, e)]
        grounded = is_grounded(content.text, Evidence(said, self.outside), _text_of(target))

        same_words = Memory.objects.filter(
            fingerprint=fingerprint(content.text), scope__name=content.scope
        )
        same = (
            same_words.holding(timezone.now()).first()
            or same_words.filter(status=Status.PROPOSED).first()
        )
        is_reworded = False
        if proposal.relation == "repeats":
            same = same or (target if adds_nothing(content.text, _text_of(target)) else None)
            is_reworded = not same and could_restate(content.text, _text_of(target))
            target = target if is_reworded else None
        if not grounded and (same or same_words.exists() or self._is_echo(proposal)):
            return Outcome(result="rejected", text=content.text, reason="It only repeats a memory.")

        reason = why_review(self.session, self.reviews, content, target, grounded=grounded)
        if not reason and same_words.filter(status=Status.RETRACTED).exists():
            reason = RETRACTED_BEFORE
        if not reason and is_reworded:
            reason = "The model called it a repeat of the memory that it replaces, but it differs."
        if same and (reason or same.status == Status.ACTIVE):
            if target and target != same and not reason:
                store.supersede(target, by=same, actor=self.actor)
            return self._cited("confirmed", same, proposal)
        if reason:
            new = store.New(content, Status.PROPOSED, review_reason=reason, replaces=target)
            [memory] = store.add([new], actor=self.actor, action="proposed")
            return self._cited("proposed", memory, proposal)
        if target and proposal.relation == "extends" and adds_nothing(target.text, content.text):
            return self._cited("merged", self._merge(target, content), proposal)

        [memory] = store.add([store.New(content)], actor=self.actor)
        for old in filter(None, (target, same)):
            store.supersede(old, by=memory, actor=self.actor)
        return self._cited("superseded" if target else "added", memory, proposal)

    def _target(self, proposal: Proposal) -> Memory | None:
        """The related memory, if it is within reach and still valid."""
        if proposal.other is None:
            return None
        within_reach = Memory.objects.filter(scope__name__in=scopes_of(self.session))
        return within_reach.holding(timezone.now()).filter(pk=proposal.other).first()

    def _is_echo(self, proposal: Proposal) -> bool:
        is_own = all(event.event_type == "ASSISTANT_MSG" for event in proposal.sources)
        repeats = echoes if is_own else adds_nothing
        return any(repeats(proposal.content.text, known) for known in self.known)

    def _merge(self, target: Memory, content: Content) -> Memory:
        entities = dict.fromkeys((*content_of(target)["entities"], *content.entities))
        return store.revise(
            target,
            actor=self.actor,
            action="merged with a new statement",
            text=content.text,
            entities=list(entities)[:MAX_ENTITIES],
            importance=max(target.importance, content.importance),
        )

    def _cited(self, result: Result, memory: Memory, proposal: Proposal) -> Outcome:
        store.cite(memory, self.session, proposal.sources)
        return outcome_of(result, memory)


def outcome_of(result: Result, memory: Memory) -> Outcome:
    waiting = memory.status == Status.PROPOSED
    return Outcome(
        result="proposed" if waiting else result,
        text=memory.text[:MAX_PROPOSAL_CHARS],
        id=memory.pk,
        scope=memory.scope.name,
        reason=memory.review_reason if waiting else "",
    )


def _text_of(memory: Memory | None) -> str:
    return memory.text if memory else ""
