"""Lays out a call's arguments by their shape: a command as a command, and an edit as a diff.

Every argument is either in a block, whole, or left among the others.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, Literal

from agents_app.shell.calls import COMMAND_KEYS, command_line
from sessions_app.values import JsonObject, dumps

MAX_COMPARED_LINES = 200
"""Matching lines is slow, so a longer edit shows all of the old text and then all of the new."""

_PATCH_KEYS = ("input", "patch")
_PATCHED_FILE = re.compile(r"^\s*\*\*\* (?:Add|Update|Delete) File: (.*)", re.MULTILINE)
_KINDS = {"+": "added", "-": "removed", "*": "file", "@": "place"}


@dataclass(frozen=True)
class Block:
    kind: Literal["command", "diff"]
    title: str
    lines: list[str]
    """In a diff, each begins with its sign."""

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def runs(self) -> list[tuple[str, str]]:
        """A diff's neighbouring lines of one kind, each after the name of that kind."""
        groups = groupby(self.lines, lambda line: _KINDS.get(line[:1], "kept"))
        return [(kind, "\n".join(lines)) for kind, lines in groups]

    @property
    def counts(self) -> str:
        added, removed = (sum(line.startswith(sign) for line in self.lines) for sign in "+-")
        return f"+{added} −{removed}"


@dataclass(frozen=True)
class CallView:
    blocks: list[Block]
    others: JsonObject

    @property
    def headline(self) -> str:
        """The commands, and the files that are changed. Empty for a call of no known shape."""
        return "\n".join(
            f"$ {block.text}" if block.kind == "command" else f"{block.title} ({block.counts})"
            for block in self.blocks
        )

    @property
    def summary(self) -> str:
        others = dumps(self.others) if self.others or not self.blocks else ""
        return f"{self.headline}\n{others}".strip()


def view_of(arguments: JsonObject) -> CallView:
    others = dict(arguments)
    blocks = [*_commands(others), *_patches(others), *_edits(others)]
    return CallView(blocks, others)


def _commands(others: JsonObject) -> Iterator[Block]:
    for key in (*COMMAND_KEYS, "chars"):
        if line := command_line(others.get(key)):
            del others[key]
            yield Block("command", "Typed into a running program" * (key == "chars"), [line])


def _patches(others: JsonObject) -> Iterator[Block]:
    for key in _PATCH_KEYS:
        if isinstance(text := others.get(key), str) and text.lstrip().startswith("*** Begin Patch"):
            del others[key]
            title = ", ".join(_PATCHED_FILE.findall(text)) or "A patch"
            yield Block("diff", title, text.removesuffix("\n").split("\n"))


def _edits(others: JsonObject) -> Iterator[Block]:
    if not isinstance(path := others.get("file_path"), str):
        return
    edits = others.get("edits")
    if _is_edit(others):
        lines = _diff(others.pop("old_string"), others.pop("new_string"))
    elif isinstance(edits, list) and edits and all(map(_is_edit, edits)):
        lines = list(_several(others.pop("edits")))
    elif isinstance(others.get("content"), str):
        added = others.pop("content").removesuffix("\n").split("\n")
        lines = ["@@ The whole file, replacing any that is there", *(f"+{each}" for each in added)]
    else:
        return
    del others["file_path"]
    yield Block("diff", path, lines)


def _is_edit(value: Any) -> bool:
    keys = ("old_string", "new_string")
    return isinstance(value, dict) and all(isinstance(value.get(key), str) for key in keys)


def _several(edits: list[JsonObject]) -> Iterator[str]:
    for number, options in enumerate(map(dict, edits), start=1):
        lines = _diff(options.pop("old_string"), options.pop("new_string"))
        yield f"@@ Edit {number} of {len(edits)} {dumps(options) if options else ''}".strip()
        yield from lines


def _diff(old_text: str, new_text: str) -> list[str]:
    old, new = (text.split("\n") if text else [] for text in (old_text, new_text))
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        return [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    lines = []
    for change, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        if change == "equal":
            lines += [f" {line}" for line in old[old_from:old_to]]
        else:
            lines += [f"-{line}" for line in old[old_from:old_to]]
            lines += [f"+{line}" for line in new[new_from:new_to]]
    return lines
