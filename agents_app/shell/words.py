"""Splits a command into words, removing quotes and marking the parts that only running it gives.

A word is a string. Each unknown part keeps its source text, between two Unicode noncharacters.
"""

import re
from collections.abc import Callable

Words = list[str]

ONE, SEVERAL, END = "\ufdd0", "\ufdd1", "\ufdd2"
"""`ONE` opens a part that stays within its word, and `SEVERAL` one that the shell may split."""
HOLE = "\ufdd3"
"""Stands for an expansion that the grammar has read already."""
MARKS = re.compile(f"[{ONE}-{HOLE}]")

_UNKNOWN = re.compile(f"[{ONE}{SEVERAL}][^{END}]*{END}")
_VARIABLE = r"\$(?:[A-Za-z_]\w*|[0-9@*#?$!-])"
_TOKEN = re.compile(
    rf"""\\.|'[^']*'|\$'(?:\\.|[^'\\])*'|\$?"(?:\\.|[^"\\])*"|{_VARIABLE}"""
    rf"""|\{{(?=[^\s{{}}]*(?:,|\.\.))[^\s{{}}{HOLE}]*\}}|.""",
    re.DOTALL | re.ASCII,
)
_IN_QUOTES = re.compile(rf"""\\[$`"\\\n]|{_VARIABLE}|{HOLE}|`|\$[({{]""", re.ASCII)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}


class Unreadable(Exception):
    """Nothing can be said about what a command line runs. The message says why."""


def unknown(source: str, *, several: bool = False) -> str:
    return f"{SEVERAL if several else ONE}{written(source)}{END}"


def is_known(word: str) -> bool:
    return END not in word


def known_parts(word: str) -> list[str]:
    """Return the text before, between and after a word's unknown parts."""
    return _UNKNOWN.split(word)


def may_split(word: str) -> bool:
    """Whether it could be any number of words. `$dir/file` is taken to be one."""
    return SEVERAL in word and not any(known_parts(word))


def written(word: str) -> str:
    """Return a word with its unknown parts as they were typed, such as `$HOME/.ssh`."""
    return MARKS.sub("", word)


def split_words(text: str, fill: Callable[[bool], str]) -> list[Words]:
    """Return the words of each line. `fill(is_quoted)` gives the value of the next `HOLE`."""
    lines: list[Words] = [[]]
    parts: list[str] = []
    for token in (*_TOKEN.findall(text), " "):
        if token in (" ", "\t", "\n"):
            lines[-1] += ["".join(parts)] if parts else []
            lines += [[]] if token == "\n" else []
            parts = []
        elif token != "\\\n":
            parts.append(_unquoted(token, fill))
    return [words for words in lines if words]


def _unquoted(token: str, fill: Callable[[bool], str]) -> str:
    if token == HOLE:
        return fill(False)
    if token in "'\"`;&|<>()" or (HOLE in token and not token.startswith(('"', '$"'))):
        raise Unreadable("it cannot be parsed")
    if len(token) == 1:
        return token
    if token[0] in "\\'":
        return token[1] if token[0] == "\\" else token[1:-1]
    if token.startswith("$'"):
        if not _ESCAPES.keys() >= set(_ESCAPE.findall(token)):
            return unknown(token)
        return _ESCAPE.sub(lambda found: _ESCAPES[found[1]], token[2:-1])
    if token.startswith(('"', '$"')):
        return _IN_QUOTES.sub(lambda m: _quoted(m[0], fill), token.removeprefix("$")[1:-1])
    return unknown(token, several=True)  # A variable, or braces such as {a,b}.


def _quoted(token: str, fill: Callable[[bool], str]) -> str:
    if token in ("`", "$(", "${"):
        raise Unreadable("it cannot be parsed")
    if token[0] == "\\":
        return token[1].strip("\n")
    return fill(True) if token == HOLE else unknown(token, several=token == "$@")
