"""CEL expressions: checked when they are saved, and failing closed when they are evaluated."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from agents_app.shell.conditions import Undecided, value_of
from sessions_app.masking.mask import contains_mask
from sessions_app.values import dumps

MAX_CHARS = 2_000
_BOUND_BY_A_MACRO = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)")
_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"}


class Unevaluable(Exception):
    """The expression has no value here. The message says why."""


class Unknowable(Unevaluable):
    """The value depends on what a shell would expand or run. The message names that."""


def check_expression(source: str, variables: Collection[str]) -> str:
    if len(source) > MAX_CHARS:
        raise ValueError(f"An expression may have at most {MAX_CHARS:,} characters")
    try:
        named = set(_compiled(source).variables())
    except ValueError as error:
        place = re.search(r"<input>:(\d+:\d+): (.*)", str(error))
        detail = f" at {place[1]}: {place[2][:80]}" if place else ""
        raise ValueError(f"Not valid CEL{detail}") from None
    if unknown := named - {*variables, *_TYPES, *_BOUND_BY_A_MACRO.findall(source)}:
        raise ValueError(f"Unknown name {min(unknown)}; it can read {', '.join(variables)}")
    return source


def evaluate(source: str, variables: Mapping[str, Any]) -> Any:
    named = _compiled(source).variables()
    given = {name: value for name, value in variables.items() if name in named}
    value = _execute(source, given)
    # A value that depends on masked text is not the value that the real text would give.
    if contains_mask(dumps(given)):
        try:
            if _execute(source, _without_masked(given)) == value:
                return value
        except Unevaluable:
            pass
        raise Unevaluable("it reads a value that was masked")
    return value


def is_true(source: str, variables: Mapping[str, Any]) -> bool:
    value = evaluate(source, variables)
    if not isinstance(value, bool):
        raise Unevaluable("its value is neither true nor false")
    return value


@lru_cache(maxsize=2048)
def _compiled(source: str) -> Any:
    import cel

    return cel.compile(source)


def _execute(source: str, variables: Mapping[str, Any]) -> Any:
    try:
        if "commands" in _compiled(source).functions():
            return value_of(source, variables, _run)
        return _run(source, variables)
    except Undecided as doubt:
        raise Unknowable(str(doubt)) from None
    except KeyError as error:
        raise Unevaluable(f"there is no field {error}") from None
    except Exception as error:
        missing = re.match(r"Undefined variable or function: ('\w+')", str(error))
        cause = f"{missing[1]} is not available" if missing else str(error).partition(". ")[0]
        raise Unevaluable(cause) from None


def _run(source: str, variables: Mapping[str, Any]) -> Any:
    return _compiled(source).execute(dict(variables))


def _without_masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_masked(item) for key, item in value.items() if not _is_masked(item)}
    return [_without_masked(item) for item in value] if isinstance(value, list) else value


def _is_masked(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_masked, value))
    return isinstance(value, str) and contains_mask(value)
