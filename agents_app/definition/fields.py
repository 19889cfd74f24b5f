"""The kinds of value that appear throughout an agent file."""

import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from sessions_app.durations import UNITS, seconds_in
from sessions_app.values import JsonObject, storable


def _seconds(value: Any) -> Any:
    return seconds_in(value) if isinstance(value, str) else value


def _parsed(value: Any) -> Any:
    try:
        return storable(json.loads(value)) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise ValueError(f"This is not JSON. {error}") from None


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"Expected {expected}")
        return text

    return AfterValidator(check)


def has_null(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(has_null, inner))


def spoken(seconds: float) -> str:
    """A duration in the largest unit that suits it, such as `90s` or `2h`."""
    whole = (unit for unit in "dhm" if seconds >= UNITS[unit] and seconds % UNITS[unit] == 0)
    unit = next(whole, "s")
    return f"{seconds / UNITS[unit]:g}{unit}"


def typed_duration(seconds: float) -> str:
    """Write a duration as a person would, or in seconds if that would round it."""
    words = spoken(seconds)
    is_exact = "e" not in words and seconds_in(words) == seconds
    return words if is_exact else f"{seconds:.9f}".rstrip("0").rstrip(".") + "s"


Duration = Annotated[float, Field(ge=0, le=366 * 86_400, strict=True), BeforeValidator(_seconds)]
"""In seconds."""


MIN_RETENTION_DAYS, MAX_RETENTION_DAYS = 1, 3660


def _a_day_to_ten_years(seconds: float) -> float:
    if not MIN_RETENTION_DAYS <= seconds / UNITS["d"] <= MAX_RETENTION_DAYS:
        raise ValueError(f"Expected a period from {MIN_RETENTION_DAYS}d to {MAX_RETENTION_DAYS}d")
    return seconds


Retention = Annotated[
    float, Field(strict=True), BeforeValidator(_seconds), AfterValidator(_a_day_to_ten_years)
]

TableOrJson = Annotated[JsonObject, BeforeValidator(_parsed)]
"""Also given as JSON text, which unlike TOML can hold a null."""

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


def split_addresses(listed: str) -> list[str]:
    """The Apprise URLs in a variable. One may hold commas and spaces of its own."""
    return re.split(r"[\s,]+(?=[A-Za-z][A-Za-z0-9+.-]*://)", listed)
