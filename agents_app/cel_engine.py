"""Executes CEL. This is the part of `expressions` that runs in the sandbox."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from agents_app.shell.conditions import Undecided, tokens_of, value_of
from sessions_app.masking.mask import contains_mask
from sessions_app.values import dumps

LARGE_CHARS = 10_000


class Unevaluable(Exception):
    """The expression has no value here. The message says why."""


class Unknowable(Unevaluable):
    """The value depends on what a shell would expand or run. The message names that."""


def value_given(source: str, given: dict[str, Any]) -> Any:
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


@lru_cache(maxsize=2048)
def compiled(source: str) -> Any:
    import cel

    return cel.compile(source)


def _execute(source: str, variables: Mapping[str, Any]) -> Any:
    try:
        if "commands" in compiled(source).functions():
            return value_of(source, variables, _run)
        if len(dumps(variables)) > LARGE_CHARS:
            return _run(*_with_linear_macros(source, variables))
        return _run(source, variables)
    except Undecided as doubt:
        raise Unknowable(str(doubt)) from None
    except MemoryError:
        raise
    except KeyError as error:
        raise Unevaluable(f"there is no field {error}") from None
    except Exception as error:
        missing = re.match(r"Undefined variable or function: ('\w+')", str(error))
        cause = f"{missing[1]} is not available" if missing else str(error).partition(". ")[0]
        raise Unevaluable(cause) from None


def _run(source: str, variables: Mapping[str, Any]) -> Any:
    return compiled(source).execute(dict(variables))


def _without_masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_masked(item) for key, item in value.items() if not _is_masked(item)}
    return [_without_masked(item) for item in value] if isinstance(value, list) else value


def _is_masked(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_masked, value))
    return isinstance(value, str) and contains_mask(value)


def _with_linear_macros(source: str, variables: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Rewrite `filter` and `map`, which the library makes quadratic by copying the list so far.

    `x.filter(i, C)` becomes `x.all(i, keep_(0, i, C)).kept_(0)`, and `map` likewise.
    """
    tokens, opened = tokens_of(source), []
    words = [n for n, token in enumerate(tokens) if token.strip() and not token.startswith("//")]
    for place, n in enumerate(words):
        if tokens[n] in ("(", "[", "{"):
            opened.append((place, list[int]()))
        elif tokens[n] == ",":
            opened[-1][1].append(n)
        elif tokens[n] in (")", "]", "}"):
            start, commas = opened.pop()
            before = "".join(tokens[m] for m in words[max(0, start - 2) : start + 1])
            if before in (".filter(", ".map(") and len(commas) == 1:
                macro, item = before[1:-1], tokens[words[start + 1]]
                tokens[words[start - 1]] = "all"
                tokens[commas[0]] = (
                    f", keep_({n}, {item}, " if macro == "filter" else f", keep_({n}, "
                )
                tokens[n] = f"{'' if macro == 'filter' else ', true'})).kept_({n})"
    lists: dict[int, list[Any]] = defaultdict(list)

    def keep(key: int, value: Any, is_wanted: bool) -> bool:
        if not isinstance(is_wanted, bool):
            raise TypeError("the condition of `filter` is neither true nor false")
        if is_wanted:
            lists[key].append(value)
        return True

    functions = {"keep_": keep, "kept_": lambda _, key: lists.pop(key, [])}
    return "".join(tokens), {**variables, **functions}
