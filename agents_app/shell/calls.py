"""Finds the command line in a tool call, by the shape of its arguments."""

import shlex
from collections.abc import Mapping
from typing import Any

COMMAND_KEYS = ("command", "cmd")
_ENDS_A_LINE = str.maketrans("\r\x03\x04", "\n\n\n")  # Enter, Ctrl-C and Ctrl-D.


def command_line(value: Any) -> str | None:
    """Return a command as text, whether it was given so or as a list of arguments."""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return shlex.join(value)
    return value if isinstance(value, str) else None


def command_of(arguments: Mapping[str, Any]) -> str:
    """Return all that a call gives a shell to run, or nothing if it is not a shell call."""
    lines = [command_line(arguments.get(key)) for key in COMMAND_KEYS]
    if isinstance(several := arguments.get("commands"), list):
        lines += map(command_line, several)
    if isinstance(typed := arguments.get("chars"), str):
        lines.append(typed.translate(_ENDS_A_LINE))
    if isinstance(action := arguments.get("action"), dict):
        lines.append(command_of(action))
    return "\n".join(filter(None, lines))
