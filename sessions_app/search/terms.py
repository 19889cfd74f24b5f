"""Turns text into terms. No database tokenises, so both find exactly the same things."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse

from sessions_app.errors import Invalid
from sessions_app.search.languages import (
    ANY_COMMON_WORD,
    COMMON_WORDS,
    ENGLISH,
    common_words,
    latin_languages,
)
from sessions_app.search.stems import VARIANT, bare, lowered, stem, variants

MAX_QUERY_CHARS = 10_000
MAX_QUERY_TERMS = 64
MAX_TERM_CHARS = 120
JOINERS = "-_.@/:+"
"""The only ASCII punctuation that a term can hold."""
QUESTION = f"{VARIANT}?"
"""Stands among the terms of a text that ends in a question."""

_UNSPACED = re.compile(
    "["
    "\u0e00-\u0eff"  # Thai and Lao
    "\u3005\u3041-\u30fa\u30fc"  # kana
    "\u3400-\u9fff\U00020000-\U0003ffff"  # Han
    "\uac00-\ud7a3"  # Hangul
    "\u2600-\u27bf\U0001f300-\U0001faff"  # emoji
    "]+"
)
# To `\w`, the vowel signs of Indic scripts are not letters.
_WORD = r"(?:[^\W_]++|[\u0900-\u0963\u0966-\u0dff])++"
_JOINER = f"[{re.escape(JOINERS)}]"
_TOKEN = re.compile(f"{_WORD}(?:{_JOINER}++{_WORD})*")
_NAME = re.compile(r"\b[^\W\d_]{2,40}\b")
_SEAMS = [re.compile(seam) for seam in ("[/:]", "@", r"\.", _JOINER)]
"""Where a token comes apart, loosest first: a path holds an address, which holds a host name."""


@dataclass(frozen=True)
class Query:
    terms: tuple[str, ...]
    identifiers: frozenset[str]
    """The terms that name one thing, such as `gpu-node-17`, and so outweigh all others."""
    variants: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For a term, its word's stems in other languages. A text that has one of them has the term."""
    subjects: frozenset[str] = frozenset()
    """For each name in the query, the term of a text that opens with it."""

    def forms(self, term: str) -> list[str]:
        return [term, *sorted(self.variants.get(term, ()))]

    def as_asked(self, terms: Collection[str]) -> frozenset[str]:
        """Replace the variants among a text's terms with the query's terms that they match."""
        matched = (term for term, stems in self.variants.items() if not stems.isdisjoint(terms))
        own = (term for term in terms if term[0] != VARIANT or term == QUESTION)
        return frozenset((*own, *matched, *self.subjects.intersection(terms)))


def terms_of(text: str) -> frozenset[str]:
    """A term for each word of `text`, whatever language the rest of it is in."""
    words, runs = _split(text)
    return _terms(_with_pieces(words), runs)


def index_terms(text: str) -> frozenset[str]:
    """Every term by which `text` can be found: its terms, their variants, and marks for ranking."""
    words, runs = _split(text)
    terms = _terms(_with_pieces(words), runs)
    languages = latin_languages(words)
    others = (variants(word, languages) for word in words) if languages != {ENGLISH} else ()
    opening = _NAME.match(text.lstrip())
    asks = [QUESTION] if text.rstrip().endswith(("?", "\uff1f", "\u061f")) else []
    return terms.union(*others, asks, _subjects([opening[0]] if opening else []))


def parse_query(text: str) -> Query:
    """Turn plain text into search terms. Nothing in it is an operator."""
    if len(text) > MAX_QUERY_CHARS:
        raise Invalid(f"A search may hold at most {MAX_QUERY_CHARS:,} characters.")
    tokens, runs = _split(text)
    languages = latin_languages(tokens)
    words = _with_pieces(tokens)
    words.update(pair for run in runs for pair in _pairs(run))
    others: dict[str, frozenset[str]] = defaultdict(frozenset)
    for word in words - common_words(languages) or words:
        others[_term(word)] |= variants(word, languages)
    identifiers = {_term(token) for token in tokens if len(token) >= 5 and _is_code(token)}

    # Longer terms tend to be rarer, so they are the ones to keep.
    ordered = sorted(others, key=lambda term: (term not in identifiers, -len(term), term))
    kept = tuple(ordered[:MAX_QUERY_TERMS])
    with_variants = {term: others[term] for term in kept if others[term]}
    subjects = _subjects(_NAME.findall(text))
    return Query(kept, frozenset(identifiers.intersection(kept)), with_variants, subjects)


def may_be_english(text: str) -> bool:
    """Tell whether nothing shows the text to be in another language, as for a few nouns or data."""
    words, runs = _split(text)
    letters = [word for word in words if word.isalpha()]
    foreign = sum(not word.isascii() for word in letters) + sum(map(len, runs)) / 2
    return foreign <= len(letters) / 4 and ENGLISH in latin_languages(words)


def is_surely_english(text: str) -> bool:
    """Tell whether the text's common words show it to be English, and nothing speaks against it."""
    words, _ = _split(text)
    is_plain = all(word.isascii() for word in words) or latin_languages(words) == {ENGLISH}
    return is_plain and not words.isdisjoint(COMMON_WORDS[ENGLISH]) and may_be_english(text)


def _split(text: str) -> tuple[set[str], list[str]]:
    """The tokens of the scripts that part their words with spaces, and the runs of the others."""
    plain = lowered(text)
    if plain.isascii() or not (runs := _UNSPACED.findall(plain)):
        return set(_TOKEN.findall(plain)), []
    return set(_TOKEN.findall(_UNSPACED.sub(" ", plain))), runs


def _subjects(words: Iterable[str]) -> frozenset[str]:
    """Make a term of each word that may be a name: it has a capital, and is no common word."""
    names = {lowered(word) for word in words if word[0].isupper()} - ANY_COMMON_WORD
    return frozenset(f"{VARIANT}:{_term(name)}" for name in names)


def _terms(words: set[str], runs: list[str]) -> frozenset[str]:
    terms = set(map(_term, words))
    for run in runs:
        terms.update(run, _pairs(run))
    return frozenset(terms)


def _with_pieces(tokens: set[str]) -> set[str]:
    return tokens.union(*map(_pieces, filterfalse(str.isalnum, tokens)))


def _pieces(token: str) -> Iterator[str]:
    pieces = [token]
    for seam in _SEAMS:
        pieces = [part.strip(JOINERS) for piece in pieces for part in seam.split(piece)]
        yield from filter(None, pieces)


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(max(len(run) - 1, 1))]


def _term(word: str) -> str:
    if len(word) > MAX_TERM_CHARS:
        return bare(word[: MAX_TERM_CHARS // 2] + word[-MAX_TERM_CHARS // 2 :])
    return stem(word)


def _is_code(token: str) -> bool:
    return any(character.isdigit() or character in JOINERS for character in token)
