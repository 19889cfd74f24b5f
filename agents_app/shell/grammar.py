"""Parses Bash with tree-sitter, in bounded time."""

import re
import time
from functools import cache
from itertools import count

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from agents_app.shell.words import Unreadable

MAX_STEPS = 400
"""Of 100 operations each. Recovery from an error is quadratic in what was read before it."""
MAX_SECONDS = 0.5

_MISREAD = re.compile(r"[^\t\n -~]|(?<= )=(?=[=~] *(?:$|[\n;|&]))")
"""Plain letters to Bash, but not to the grammar: unusual characters, and a final `==`."""
_REDIRECT_AFTER_HEREDOC = re.compile(r"""(<<-? ?['"]?\w+['"]?)( +\d?>&? ?[\w./-]+)""")


def parse(text: str) -> tuple[Node, str]:
    """Return the tree, and the text that its offsets count characters of."""
    root = _tree(text)
    if root is None:  # The grammar fails on `<<EOF 2>&1 | tail`, but reads `2>&1 <<EOF | tail`.
        text = _REDIRECT_AFTER_HEREDOC.sub(r"\2 \1", text)
        root = _tree(text)
    if root is None:
        raise Unreadable("it cannot be parsed")
    return root, text


def _tree(text: str) -> Node | None:
    source = _MISREAD.sub("x", text).encode()
    steps, deadline = count(), time.thread_time() + MAX_SECONDS

    def should_stop(offset: int, has_error: bool) -> bool:
        return has_error or next(steps) > MAX_STEPS or time.thread_time() > deadline

    try:
        tree = Parser(_bash()).parse(
            lambda offset, _: source[offset : offset + 1024], progress_callback=should_stop
        )
    except ValueError:  # It was stopped.
        return None
    return None if tree.root_node.has_error else tree.root_node


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())
