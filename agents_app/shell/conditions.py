"""Evaluates CEL that calls `commands()`, whose words may be unknown until the command runs.

CEL has no unknown value, so each comparison is rewritten as a call of a function. Where one meets
an unknown word, the condition is tried with both answers, and has a value only if all tries agree.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from agents_app.shell.parser import commands_in
from agents_app.shell.words import Words, is_known, known_parts, may_split, unknown, written

MAX_TRIES = 64
MAX_COMPARISONS = 100_000
_SPLITS_INTO = 8

Execute = Callable[[str, Mapping[str, Any]], Any]

_TOKEN = re.compile(
    r"""//[^\n]*|[bB]?[rR](?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")"""
    r"""|[bB]?('''|\"\"\"|'|")(?:\\.|.)*?\1|\w+|&&|\|\||[=!<>]=|\s+|.""",
    re.DOTALL,
)
_RELATIONS = {"==", "!=", "in", "<", "<=", ">", ">="}
_METHODS = ("contains", "startsWith", "endsWith", "matches")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Undecided(Exception):
    """The value depends on what only running the command gives. The message says on what."""


def tokens_of(source: str) -> list[str]:
    return [found[0] for found in _TOKEN.finditer(source)]


def value_of(source: str, variables: Mapping[str, Any], execute: Execute) -> Any:
    """Evaluate a condition for every way in which its unknown words could turn out."""
    listings: dict[Any, list[Words]] = {}
    waiting: list[list[bool]] = [[]]
    values, comparisons = [], 0
    while True:
        attempt = _Attempt(execute, listings, waiting.pop())
        try:
            values.append(execute(_rewritten(source), {**variables, **attempt.functions()}))
        except Exception:
            if not attempt.doubts:
                raise
            raise Undecided(attempt.doubt()) from None
        waiting += attempt.alternatives()
        comparisons += attempt.comparisons
        is_spent = len(values) >= MAX_TRIES or comparisons > MAX_COMPARISONS
        if values[-1] != values[0] or (waiting and is_spent):
            raise Undecided(attempt.doubt())
        if not waiting:
            return values[0]


class _Attempt:
    """One evaluation. It answers open questions as `planned`, and any beyond those with no."""

    def __init__(
        self, execute: Execute, listings: dict[Any, list[Words]], planned: list[bool]
    ) -> None:
        self.execute, self.listings, self.planned = execute, listings, planned
        self.doubts: list[str] = []
        """The unknown word behind each answer that was guessed."""
        self.comparisons = 0

    def functions(self) -> dict[str, Callable[..., Any]]:
        return {f"{method}_": partial(self.compare, method) for method in _METHODS} | {
            "commands": self.commands,
            "written": written,
            "compare_": self.compare,
            "size_": self.size,
        }

    def alternatives(self) -> list[list[bool]]:
        given = self.planned + [False] * (len(self.doubts) - len(self.planned))
        return [[*given[:place], True] for place in range(len(self.planned), len(given))]

    def doubt(self) -> str:
        """Name the unknown word whose answer set this attempt apart."""
        text = " ".join(written(self.doubts[len(self.planned) - 1]).split())
        return text if len(text) <= 120 else f"{text[:119]}…"

    def commands(self, line: Any) -> list[Words]:
        if not isinstance(line, str | list) or not all(isinstance(each, str) for each in line):
            raise TypeError("it takes text, or a list of words")
        key = line if isinstance(line, str) else tuple(line)
        if key not in self.listings:
            self.listings[key] = _listed(key)
        listing = self.listings[key]
        loose = next((word for words in listing for word in words if may_split(word)), None)
        if loose and self._guess(loose):  # It is several words.
            return [_spread(words) for words in listing]
        if loose and self._guess(loose):  # It is none.
            return [[w for w in words if not may_split(w)] or words for words in listing]
        return listing

    def compare(self, operator: str, left: Any, right: Any) -> Any:
        self.comparisons += 1
        doubt = _unknown_in(left) or _unknown_in(right)
        if operator in ("==", "!=") and (doubt or type(left) is type(right) is str):
            return self._equal(left, right) == (operator == "==")
        if operator == "in" and isinstance(right, list | dict) and (doubt or type(left) is str):
            options = [each for each in right if _may_equal(left, each)]
            doubt = _unknown_in([left, options]) if options else None
            is_sure = not _unknown_in(left) and left in options
            return is_sure or bool(doubt and self._guess(doubt))
        if not doubt:
            form = f"a.{operator}(b)" if operator in _METHODS else f"a {operator} b"
            return self.execute(form, {"a": left, "b": right})
        answer = _by_known_parts(operator, left, right)
        return self._guess(doubt) if answer is None else answer

    def size(self, value: Any) -> int:
        if isinstance(value, str) and not is_known(value):
            self._guess(value)
            raise Undecided
        return int(self.execute("size(a)", {"a": value}))

    def _equal(self, left: Any, right: Any) -> bool:
        doubt = _unknown_in([left, right])
        return _may_equal(left, right) and (not doubt or self._guess(doubt))

    def _guess(self, word: str) -> bool:
        # Two words that are written alike may differ, so no answer is used twice.
        self.doubts.append(word)
        return len(self.doubts) <= len(self.planned) and self.planned[len(self.doubts) - 1]


@lru_cache(maxsize=16)
def _listed(line: str | tuple[str, ...]) -> list[Words]:
    """Parse a line once for all the rules that read it."""
    return commands_in(line)


def _spread(words: Words) -> Words:
    """Let the first word that may split be many, which stand for any words in those places."""
    for place, word in enumerate(words):
        if may_split(word):
            return [*words[:place], *[unknown(word)] * _SPLITS_INTO, *words[place + 1 :]]
    return words


def _unknown_in(value: Any) -> str | None:
    if isinstance(value, list):
        return next(filter(None, map(_unknown_in, value)), None)
    return value if isinstance(value, str) and not is_known(value) else None


def _may_equal(left: Any, right: Any) -> bool:
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_may_equal, left, right))
    if not (isinstance(left, str) and isinstance(right, str)) or is_known(left + right):
        return bool(left == right)
    word, text = (right, left) if is_known(left) else (left, right)
    first, *middle, last = known_parts(word)
    fits = text.startswith(first) and text.endswith(last) and all(part in text for part in middle)
    return fits or not is_known(text)


def _by_known_parts(method: str, word: Any, text: Any) -> bool | None:
    if not (isinstance(word, str) and isinstance(text, str) and is_known(text)):
        return None
    parts = known_parts(word)
    if method == "contains" and any(text in part for part in parts):
        return True
    if method in ("startsWith", "endsWith"):
        edge, text = (parts[0], text) if method == "startsWith" else (parts[-1][::-1], text[::-1])
        if edge.startswith(text) or not text.startswith(edge):
            return edge.startswith(text)
    return None


@lru_cache(maxsize=2048)
def _rewritten(source: str) -> str:
    """Turn `a == b` into `compare_('==', a, b)`, and `a.matches(b)` into `a.matches_(b)`."""
    tokens = (each for each in tokens_of(source) if each.strip() and not each.startswith("//"))
    return _group(tokens, "")


def _group(tokens: Iterator[str], closer: str) -> str:
    """Rewrite up to a closing bracket. Only `&&`, `||`, `?:` and `,` bind less than a relation."""
    done, opening, operand = "", "", list[str]()
    for token in tokens:
        if token in _CLOSERS:
            if token == "(" and operand and operand[-1] in (*_METHODS, "size"):
                operand[-1] += "_"
            operand.append(token + _group(tokens, _CLOSERS[token]))
        elif token in _RELATIONS:
            left = opening + "".join(operand) + ")" * bool(opening)
            opening, operand = f"compare_('{token}', {left}, ", []
        elif token in ("&&", "||", "?", ":", ",", closer):
            done += opening + "".join(operand) + ")" * bool(opening) + token
            opening, operand = "", []
            if token == closer:
                return done
        else:
            operand.append(token)
    return done + opening + "".join(operand) + ")" * bool(opening)
