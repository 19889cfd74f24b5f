"""Reads a length of time as people write it."""

import re

UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|s|m|h|d|w) ?"


def seconds_in(text: str) -> float:
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text.strip()):
        raise ValueError('Expected a duration such as "30s", "5m", "1h30m" or "2d"')
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(_PART, text))
