"""Runs regular expressions that someone else wrote, in linear time or else under a time limit."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MAX_SECONDS = 0.5
"""For a pattern that needs backtracking, as one with a lookahead does."""


def matches(pattern: str, text: str) -> Iterator[Any]:
    """Yield each match. Raise `ValueError` for a bad pattern, and `TimeoutError` for a slow one."""
    linear, general = _compiled(pattern)
    # RE2 reads `\\w`, `\\d` and `\\b` as ASCII, and `$` as the very end.
    if linear and text.isascii() and not text.endswith("\n"):
        return iter(linear.finditer(text))
    return iter(general.finditer(text, timeout=MAX_SECONDS, concurrent=True))


def search(pattern: str, text: str) -> Any:
    return next(matches(pattern, text), None)


@lru_cache(maxsize=512)
def _compiled(pattern: str) -> tuple[Any, Any]:
    import re2
    import regex

    try:
        general = regex.compile(pattern)
    except (regex.error, OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None
    options = re2.Options()
    options.log_errors = False
    try:
        # RE2 would read Python's `{,3}` as four characters.
        return None if "{," in pattern else re2.compile(pattern, options), general
    except (re2.error, UnicodeError):
        return None, general
