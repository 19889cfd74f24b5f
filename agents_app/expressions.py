"""CEL expressions: checked when they are saved, and failing closed when they are evaluated."""

import re
from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import Any

from django.conf import settings
from django.db import connection

from agents_app.cel_engine import Unevaluable, Unknowable, compiled, value_given
from sessions_app.sandbox import MAX_SECONDS, TooCostly, limited

__all__ = ["Unevaluable", "Unknowable", "check_expression", "evaluate", "is_true"]

MAX_CHARS = 2_000
MAX_SECONDS_UNDER_A_LOCK = 0.25
REMEMBERED_VALUES = 4_096
_recent: dict[tuple[str, bytes], list[Any]] = {}
_BOUND_BY_A_MACRO = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)")
_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"}


def check_expression(source: str, variables: Collection[str]) -> str:
    if len(source) > MAX_CHARS:
        raise ValueError(f"An expression may have at most {MAX_CHARS:,} characters")
    try:
        named = set(compiled(source).variables())
    except ValueError as error:
        place = re.search(r"<input>:(\d+:\d+): (.*)", str(error))
        detail = f" at {place[1]}: {place[2][:80]}" if place else ""
        raise ValueError(f"Not valid CEL{detail}") from None
    if unknown := named - {*variables, *_TYPES, *_BOUND_BY_A_MACRO.findall(source)}:
        raise ValueError(f"Unknown name {min(unknown)}; it can read {', '.join(variables)}")
    return source


def evaluate(source: str, variables: Mapping[str, Any]) -> Any:
    """Evaluate it in the sandbox, or recall its value. Under a lock it is given less time.

    So a caller that must judge under a lock evaluates the same thing once before taking it.
    """
    named = compiled(source).variables()
    given = {name: value for name, value in variables.items() if name in named}
    key = source, sha256(repr(given).encode(errors="backslashreplace")).digest()
    if (outcome := _recent.get(key)) is None:
        is_locked = settings.configured and connection.in_atomic_block
        try:
            seconds = MAX_SECONDS_UNDER_A_LOCK if is_locked else MAX_SECONDS
            outcome = [limited(value_given, source, given, seconds=seconds)]
        except Unevaluable as cause:
            outcome = [cause]
        except TooCostly as cause:
            outcome = [Unevaluable(str(cause))]
            if is_locked:
                raise outcome[0] from None
        if len(_recent) >= REMEMBERED_VALUES:
            _recent.clear()
        _recent[key] = outcome
    if isinstance(value := outcome[0], Unevaluable):
        raise type(value)(*value.args)
    return value


def is_true(source: str, variables: Mapping[str, Any]) -> bool:
    value = evaluate(source, variables)
    if not isinstance(value, bool):
        raise Unevaluable("its value is neither true nor false")
    return value
