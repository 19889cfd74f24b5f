"""Reduces the spellings and inflections of a word to one form, with Snowball's stemmers."""

import re
import threading
import unicodedata
from functools import cache, lru_cache

import Stemmer

from sessions_app.search.english import BASE_FORMS
from sessions_app.search.languages import COMMON_WORDS, ENGLISH, is_latin, script_language

VARIANT = "+"
"""Begins a stem in a Latin language other than English, which no English word may then match."""
LONGEST_WORD = 40

_ACCENTS = re.compile("[\u0300-\u036f]")
# With the accents that no letter took up, the optional vowels of Hebrew and Arabic.
_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670]")
_ALEFS = str.maketrans("\u0622\u0623\u0625", "\u0627" * 3)
_stemming = threading.Lock()


def fold(text: str) -> str:
    """Remove the differences of case, accent, width and direction of slash.

    Memories' fingerprints and entities are stored in this form, so it must not change.
    """
    if not text.isascii():
        plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", plain)
    return text.casefold().replace("\\", "/")


def lowered(text: str) -> str:
    """Remove the differences of case, width, slash and vowel marks. Stemmers need the accents."""
    if text.isascii():
        return fold(text)
    composed = unicodedata.normalize("NFC", unicodedata.normalize("NFKC", text).casefold())
    return _MARKS.sub("", composed).translate(_ALEFS).replace("\\", "/")


def bare(text: str) -> str:
    """Take the accents off lowered text, and put the dot on a Turkish i."""
    return text if text.isascii() else fold(text).replace("\u0131", "i")


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """Reduce `retry`, `retries` and `retrying` to one form, which need not be a word.

    A word in Latin letters is taken for English. `variants` has its other readings.
    """
    if language := script_language(word):
        return bare(_snowball(language, word))
    word = bare(word)
    if word.isascii() and word.isalpha():
        return _snowball(ENGLISH, BASE_FORMS.get(word, word))
    return word


@lru_cache(maxsize=20_000)
def variants(word: str, languages: frozenset[str]) -> frozenset[str]:
    """The stems of a word in Latin letters, in those of the languages that are not English."""
    if not (3 <= len(word) <= LONGEST_WORD and is_latin(word)):
        return frozenset()
    readings = (name for name in languages - {ENGLISH} if word not in COMMON_WORDS[name])
    stems = {bare(_snowball(name, word)) for name in readings}
    return frozenset(VARIANT + each for each in stems if len(each) >= 3)


def spellings(term: str) -> list[str]:
    """List prefixes, one of which begins nearly every word whose stem is `term`."""
    irregular = [form for form in BASE_FORMS if stem(form) == term]
    return [re.sub(r"(?<=..)[ie]$", "", term.removeprefix(VARIANT)), *irregular]


def _snowball(language: str, word: str) -> str:
    with _stemming:
        return _stemmer(language).stemWord(word) or word


@cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)
