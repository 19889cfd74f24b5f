"""Lists and counts, as the stand-in writes them."""

from collections.abc import Iterable


def listing(items: Iterable[str]) -> str:
    *others, last = list(items) or ["nothing"]
    return f"{', '.join(others)} and {last}" if others else last


def named(ids: Iterable[str]) -> str:
    return listing(f"`{each}`" for each in ids)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
