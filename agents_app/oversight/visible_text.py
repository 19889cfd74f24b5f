"""Spells out the characters that would hide or reorder part of what a person approves."""

import json
import re
from collections.abc import Callable

_NOT_PLAIN = re.compile(r"[^\t\n -~]")
_BLANK_LETTERS = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    r"\U000e0100-\U000e01ef]"
)


def code_point(character: str) -> str:
    return f"⟨U+{ord(character):04X}⟩"


def spelt_out(text: str, spell: Callable[[str], str] = code_point) -> str:
    """Replace control, bidirectional and invisible characters. Tabs and line breaks stay."""

    def shown(found: re.Match[str]) -> str:
        is_visible = found[0].isprintable() and not _BLANK_LETTERS.match(found[0])
        return found[0] if is_visible else spell(found[0])

    return _NOT_PLAIN.sub(shown, text)


def cel_literal(value: object) -> str:
    """Write a value in CEL, whose literals include JSON's, with invisible characters escaped."""
    return spelt_out(json.dumps(value, ensure_ascii=False), lambda each: f"\\U{ord(each):08x}")
