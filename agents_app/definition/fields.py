"""The kinds of value that appear throughout an agent file."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|s|m|h|d|w) ?"


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", value.strip()):
        raise ValueError('Expected a duration such as "30s", "5m", "1h30m" or "2d"')
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, value))


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"Expected {expected}")
        return text

    return AfterValidator(check)


def spoken(seconds: float) -> str:
    """A duration in the largest unit that suits it, such as `90s` or `2h`."""
    whole = (unit for unit in "dhm" if seconds >= _UNITS[unit] and seconds % _UNITS[unit] == 0)
    unit = next(whole, "s")
    return f"{seconds / _UNITS[unit]:g}{unit}"


Duration = Annotated[float, Field(ge=0, le=366 * 86_400, strict=True), BeforeValidator(_seconds)]
"""In seconds."""

Name = Annotated[
    str,
    _matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", "a name of 1 to 64 letters, digits, _ . or -"),
]
ToolName = Annotated[
    str, _matching(r"[A-Za-z0-9_-]{1,64}", "a name of 1 to 64 letters, digits, _ or -")
]
Variable = Annotated[
    str,
    _matching(r"[A-Za-z_]\w{0,199}", "the name of an environment variable, not its value"),
]
HeaderName = Annotated[str, _matching(r"[A-Za-z0-9_-]{1,100}", "a header's name")]
HeaderValue = Annotated[str, _matching(r"[ -~]{0,8000}", "one line of ASCII")]
