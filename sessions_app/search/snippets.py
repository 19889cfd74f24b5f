"""Finds the excerpt of a text that best matches a query, and the words in it that match."""

import re
from collections import Counter
from heapq import nlargest

from sessions_app.search.passages import passages
from sessions_app.search.ranking import rarity
from sessions_app.search.stems import bare, lowered, spellings
from sessions_app.search.terms import JOINERS, MAX_TERM_CHARS, Query, index_terms

PASSAGES_READ = 5
# A cut moves by up to 20 characters to spare a word.
_CUT_OPENING = re.compile(r"^\S{0,20}\s+")
_CUT_ENDING = re.compile(r"\s\S{0,20}\Z")
_WORD = re.compile(rf"(\w+(?:[{re.escape(JOINERS)}]+\w+)*)")


def best_stretch(text: str, query: Query, chars: int) -> str:
    """The best-matching excerpt of at most `chars` characters, with an ellipsis at each cut."""
    if len(text) <= chars or chars <= 2:
        return text[: max(chars, 0)]
    width = chars - 2
    if not query.terms:
        return _excerpt(text, 0, width)
    found = _terms_by_passage(text, query)
    frequency = Counter(term for terms in found.values() for term in terms)
    weights = {term: rarity(frequency[term], len(found)) for term in query.terms}

    def merit(terms: frozenset[str]) -> tuple[int, float]:
        return len(query.identifiers & terms), sum(weights[t] for t in weights if t in terms)

    best, best_merit = 0, (0, 0.0)
    for span in nlargest(PASSAGES_READ, found, key=lambda span: merit(found[span])):
        starts = range(max(span.start - width, 0), span.stop, max(width // 8, 1))
        merits = [merit(_terms(_excerpt(text, start, width), query)) for start in starts]
        if (top := max(merits)) > best_merit:
            # The middle of the first run of equals has the match at its centre.
            first = last = merits.index(top)
            while last + 1 < len(merits) and merits[last + 1] == top:
                last += 1
            best, best_merit = starts[(first + last) // 2], top
    return _excerpt(text, best, width)


def marked(snippet: str, query: Query) -> list[tuple[str, bool]]:
    """Split a snippet into pieces for highlighting, each with whether it matches the query."""
    if not query.terms:
        return [(snippet, False)]
    return [
        (piece, not _terms(piece, query).isdisjoint(query.terms)) for piece in _WORD.split(snippet)
    ]


def _terms(text: str, query: Query) -> frozenset[str]:
    return query.as_asked(index_terms(text))


def _terms_by_passage(text: str, query: Query) -> dict[range, frozenset[str]]:
    """Find the query terms in each passage. It tests substrings, to be fast on megabytes."""
    # An overlong term has lost its middle, so only its first half is in the text.
    needles = [
        (needle[: MAX_TERM_CHARS // 2], term)
        for term in query.terms
        for form in query.forms(term)
        for needle in spellings(form)
    ]
    found, start = {}, 0
    for passage in passages(text):
        folded = bare(lowered(passage))
        seen = frozenset(term for needle, term in needles if needle in folded)
        # `node-170` is not `node-17`, and only reading the passage can tell.
        if seen & query.identifiers:
            seen &= _terms(passage, query)
        found[range(start, start + len(passage))] = seen
        start += len(passage)
    return found


def _excerpt(text: str, start: int, width: int) -> str:
    start = min(start, len(text) - width)
    excerpt = text[start : start + width]
    if start > 0:
        excerpt = "…" + _CUT_OPENING.sub("", excerpt)
    if start + width < len(text):
        excerpt = _CUT_ENDING.sub("", excerpt) + "…"
    return excerpt
