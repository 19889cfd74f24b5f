"""Turns text into terms. No database tokenises, so both find exactly the same things."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from sessions_app.errors import Invalid
from sessions_app.search.english import STOP_WORDS, stem

MAX_QUERY_CHARS = 10_000
MAX_QUERY_TERMS = 64
MAX_TERM_CHARS = 120
JOINERS = "-_.@/:+"
"""The only ASCII punctuation that a term can hold."""

_ACCENTS = re.compile("[\u0300-\u036f]")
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
_WORD = r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff])++"
_JOINER = f"[{re.escape(JOINERS)}]"
_TOKEN = re.compile(f"{_WORD}(?:{_JOINER}++{_WORD})*")
_SEAMS = [re.compile(seam) for seam in ("[/:]", "@", r"\.", _JOINER)]
"""Where a token comes apart, loosest first: a path holds an address, which holds a host name."""


@dataclass(frozen=True)
class Query:
    terms: tuple[str, ...]
    identifiers: frozenset[str]
    """The terms that name one thing, such as `gpu-node-17`, and so outweigh all others."""


def fold(text: str) -> str:
    """Remove the differences of case, accent, width and direction of slash."""
    if not text.isascii():
        bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", bare)
    return text.casefold().replace("\\", "/")


def terms_of(text: str) -> frozenset[str]:
    """Every term by which `text` can be found."""
    tokens, runs = _split(text)
    terms = {_term(piece) for token in tokens for piece in _pieces(token)}
    for run in runs:
        terms.update(run, _pairs(run))
    return frozenset(terms)


def parse_query(text: str) -> Query:
    """Turn plain text into search terms. Nothing in it is an operator."""
    if len(text) > MAX_QUERY_CHARS:
        raise Invalid(f"A search may hold at most {MAX_QUERY_CHARS:,} characters.")
    tokens, runs = _split(text)
    words = {piece for token in tokens for piece in _pieces(token)}
    words.update(pair for run in runs for pair in _pairs(run))
    terms = {_term(word) for word in words - STOP_WORDS or words}
    identifiers = {_term(token) for token in tokens if len(token) >= 5 and _is_code(token)}

    # Longer terms tend to be rarer, so they are the ones to keep.
    ordered = sorted(terms, key=lambda term: (term not in identifiers, -len(term), term))
    kept = tuple(ordered[:MAX_QUERY_TERMS])
    return Query(kept, frozenset(identifiers.intersection(kept)))


def _split(text: str) -> tuple[set[str], list[str]]:
    """The tokens of the scripts that part their words with spaces, and the runs of the others."""
    folded = fold(text)
    return set(_TOKEN.findall(_UNSPACED.sub(" ", folded))), _UNSPACED.findall(folded)


def _pieces(token: str) -> Iterator[str]:
    yield token
    if token.isalnum():
        return
    pieces = [token]
    for seam in _SEAMS:
        pieces = [part.strip(JOINERS) for piece in pieces for part in seam.split(piece)]
        yield from filter(None, pieces)


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(max(len(run) - 1, 1))]


def _term(word: str) -> str:
    if len(word) > MAX_TERM_CHARS:
        return word[: MAX_TERM_CHARS // 2] + word[-MAX_TERM_CHARS // 2 :]
    return stem(word)


def _is_code(token: str) -> bool:
    return any(character.isdigit() or character in JOINERS for character in token)
