"""Decides whether a person said what a model wants to remember. Pure.

A citation proves nothing: a model can cite its operator for words that it read in a tool's output,
or in its own reply to that output. So the words themselves are compared.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from memory_app.content import FRAMING, NEGATIONS, substance
from sessions_app.search.stems import bare, lowered, stem
from sessions_app.search.terms import is_surely_english, terms_of

_OTHER_NEGATIONS = """
    aldrig degil geen ikke inte jamais kein keine keinen nao nem nicht nie niemals niet non nooit nu
    nunca ohne pas sans sin без не нельзя нет никогда لا لم لن ليس
"""
_NEGATED = re.compile(
    rf"\b(?:{'|'.join((NEGATIONS + _OTHER_NEGATIONS).split())}|dont)\b|n['’]t\b"
    "|[不没沒别別勿禁않못]|ない|ません"
)
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[。！？])|\n+")
DATE = re.compile(r"(?:\(said on )?\b\d{4}-\d\d-\d\d\b")
_FILLER = "a an the am is are be do does has have i s that this their my it its also just"
_SAYS_NOTHING = frozenset(map(stem, (_FILLER + FRAMING).split()))
"""Unlike stop words, which include `before`, `off` and `under`."""

MAX_OWN_WORDS = 2


@dataclass(frozen=True)
class Evidence:
    said: Sequence[str]
    """The messages of people that the memory rests on."""
    outside: frozenset[str] | None
    """The terms of all else that the model read. None if the session never held tool output."""


def is_negated(text: str) -> bool:
    """Look for a word of negation. That is a sure sign only in English."""
    return _NEGATED.search(bare(lowered(text))) is not None


def is_grounded(text: str, evidence: Evidence, older: str = "") -> bool:
    """Whether people said what `text` claims.

    `older` is the memory that `text` updates, whose words need not be said again.
    """
    # The model is asked to turn "tomorrow" into a date, but not to take one from a tool.
    text = DATE.sub(lambda date: date[0] if date[0][-10:] in (evidence.outside or ()) else "", text)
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
    sentences = _covering(evidence.said, claim)
    if not all(map(is_surely_english, sentences)):
        # Any word of another language, or a part of one, might reverse it.
        return _wording(text) == _wording(DATE.sub("", " ".join(sentences)))
    return bool(inherited) or is_negated(text) == any(map(is_negated, sentences))


def adds_nothing(text: str, known: str) -> bool:
    """Whether `known` has all the words of `text`, in their order, and cannot mean its opposite."""
    new, old = _wording(text), _wording(known)
    if new == old:
        return True
    remaining = iter(old)
    is_readable = is_surely_english(known) and is_negated(text) == is_negated(known)
    return is_readable and all(word in remaining for word in new)


def echoes(text: str, known: str) -> bool:
    """Whether `text` only rearranges words of `known`, as a model does that has just read it."""
    is_among = terms_of(text) - _SAYS_NOTHING - {"by", "of"} <= terms_of(known)
    return is_among and is_negated(text) == is_negated(known)


def could_restate(text: str, known: str) -> bool:
    """Whether `text` is about what `known` is, and so repeats it or changes it."""
    claim = substance(text)
    return len(claim & substance(known)) * 2 >= len(claim)


def _wording(text: str) -> list[frozenset[str]]:
    """List the terms of each word that says something, in order."""
    return [terms for word in text.split() if (terms := terms_of(word) - _SAYS_NOTHING)]


def _covering(messages: Sequence[str], claim: frozenset[str]) -> list[str]:
    """Pick the sentences that it takes to cover the claim, in the order in which they were said."""
    sentences = [part for message in messages for part in _SENTENCE_END.split(message)]
    uncovered, needed = set(claim), set()
    for sentence in sorted(sentences, key=lambda each: -len(claim & substance(each))):
        if covered := uncovered & substance(sentence):
            needed.add(sentence)
            uncovered -= covered
    return [sentence for sentence in dict.fromkeys(sentences) if sentence in needed]
