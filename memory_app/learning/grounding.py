"""Decides whether a person said what a model wants to remember. Pure.

A citation proves nothing: a model can cite its operator for words that it read in a tool's output,
or in its own reply to that output. So the words themselves are compared.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from memory_app.content import NEGATIONS, substance
from sessions_app.search.terms import fold

_NEGATED = re.compile(rf"\b(?:{'|'.join(NEGATIONS.split())}|dont)\b|n['’]t\b")
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n+")

MAX_OWN_WORDS = 2


@dataclass(frozen=True)
class Evidence:
    said: Sequence[str]
    """The messages of people that the memory rests on."""
    outside: frozenset[str] | None
    """The terms of all else that the model read. None if the session never held tool output."""


def is_negated(text: str) -> bool:
    return _NEGATED.search(fold(text)) is not None


def is_grounded(text: str, evidence: Evidence, older: str = "") -> bool:
    """Whether people said what `text` claims.

    `older` is the memory that `text` updates, whose words need not be said again.
    """
    claim = substance(text)
    inherited = substance(older) if is_negated(older) == is_negated(text) else frozenset()
    if not claim - inherited:
        inherited = frozenset()  # Leaving words out, or reordering them, is a new claim.
    news = claim - inherited
    unsaid = news - substance("\n".join(evidence.said))
    if unsaid == news:
        return False
    if evidence.outside is None:
        return len(unsaid) <= len(news) * 2 / 3
    if len(unsaid) > min(MAX_OWN_WORDS, len(news) // 3) or unsaid & evidence.outside:
        return False
    return bool(inherited) or is_negated(text) == _negates(evidence.said, claim)


def adds_nothing(text: str, known: str) -> bool:
    return substance(text) <= substance(known) and is_negated(text) == is_negated(known)


def could_restate(text: str, known: str) -> bool:
    """Whether to believe a model that calls `text` a duplicate."""
    claim, old = substance(text), substance(known)
    new_figures = any(character.isdigit() for term in claim - old for character in term)
    alike = len(claim & old) * 2 >= len(claim)
    return alike and not new_figures and is_negated(text) == is_negated(known)


def _negates(messages: Sequence[str], claim: frozenset[str]) -> bool:
    """Whether the sentences that it takes to cover the claim hold a negation."""
    sentences = [part for message in messages for part in _SENTENCE_END.split(message)]
    uncovered = set(claim)
    for sentence in sorted(sentences, key=lambda each: -len(claim & substance(each))):
        if covered := uncovered & substance(sentence):
            if is_negated(sentence):
                return True
            uncovered -= covered
    return False
