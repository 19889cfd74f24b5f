"""What search knows of English: the words that say little, and the endings of the rest."""

import re
from functools import lru_cache

_STOP_WORDS = """
    a about after all also am an and any are as at be been before being both but by can could d
    did do does doing don during each for from had has have having he her here hers him his how i
    if in into is it its just ll m me might more most my no nor not of off on once only or other
    our out over own re s shall she should so some such t than that the their them then there
    these they this those through to too under until up us ve very was we were what when where
    which while who whom whose why will with would you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

_PLURAL = re.compile(r"(?<=..[^su])s$")
_ENDING = re.compile(r"(.*[aeiouy].*?)(?:(?<!e)ed|ing|e)")
_SHORT_SYLLABLE = re.compile(r"[^aeiou]*[aeiou][^aeiouwxy]")
_FINAL_Y = re.compile(r"(?<=.[^aeiou])y$")
_DOUBLED = re.compile(r"(?<=.)([^aeiou])\1$")


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """One form for `retry`, `retries` and `retrying`. It need not be a word."""
    if not (word.isascii() and word.isalpha()):
        return word
    word = _PLURAL.sub("", word)
    if inflected := _ENDING.fullmatch(word):
        word = inflected[1]
        if _SHORT_SYLLABLE.fullmatch(word):
            return word + "e"  # Keeps `note` and `noted` apart from `not`.
    return _DOUBLED.sub(r"\1", _FINAL_Y.sub("i", word))
