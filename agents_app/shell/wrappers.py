"""Knows the programs that run another command, such as `sudo`, `xargs` and `bash -c`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile

from agents_app.shell.words import Words, is_known, known_parts, may_split, unknown, written

SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish")

_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "while", "until", "do", "coproc"}
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[[^\]]*\])?\+?=")
_STREAMS = ("/dev/", "/proc/")


@dataclass(frozen=True)
class Script:
    """Text that a shell will parse."""

    text: str


@dataclass(frozen=True)
class _Syntax:
    """What comes between a wrapper's name and the command that it runs."""

    short: str = ""
    """The letters of the options that take a value."""
    long: str = ""
    """The names of the long options that take one."""
    operands: int = 0
    script: tuple[str, ...] = ()
    """The options whose value is a command line."""


_CONTAINER = _Syntax("euw", "env env-file user workdir index detach-keys", operands=1)
_SU = _Syntax("cgGsuw", "command group shell user", script=("c", "command"))
_WRAPPERS = {
    **dict.fromkeys(("builtin", "busybox", "command", "nohup", "setsid", "unbuffer"), _Syntax()),
    **dict.fromkeys(("poetry run", "pipenv run", "bundle exec", "pnpm exec"), _Syntax()),
    **dict.fromkeys(("docker exec", "podman exec", "docker compose exec"), _CONTAINER),
    "caffeinate": _Syntax("tw"),
    "chroot": _Syntax("", "userspec groups", operands=1),
    "doas": _Syntax("aCu"),
    "env": _Syntax("aCPSu", "argv0 chdir split-string unset"),
    "exec": _Syntax("a"),
    "flock": _Syntax("cEw", "command conflict-exit-code timeout wait", 1, ("c", "command")),
    "ionice": _Syntax("cn", "class classdata"),
    "kubectl exec": _Syntax("cn", "container namespace context", operands=1),
    "nice": _Syntax("n", "adjustment"),
    "npx": _Syntax("cp", "call package", script=("c", "call")),
    "runuser": _SU,
    "ssh": _Syntax("BbcDEeFIiJLlmOoPpQRSWw", operands=1),
    "stdbuf": _Syntax("eio", "error input output"),
    "strace": _Syntax("abeEIoOpPsSuX"),
    "su": _Syntax(_SU.short, _SU.long, 1, _SU.script),
    "sudo": _Syntax("CDghpRrTtUu", "chdir chroot close-from group host prompt role type user"),
    "taskset": _Syntax(operands=1),
    "time": _Syntax("fo", "format output"),
    "timeout": _Syntax("ks", "kill-after signal", operands=1),
    "uv run": _Syntax("pw", "directory env-file extra group package project python with"),
    "watch": _Syntax("nq", "interval equexit"),
    "xargs": _Syntax("adEIJLnPRsS", "arg-file delimiter max-args max-chars max-procs"),
}
_SHELL = _Syntax("oO", "init-file rcfile")
_GIT = _Syntax("Cc", "config-env git-dir namespace work-tree")


def without_prefixes(words: Words) -> Words:
    """Drop the assignments before a command, and the folder of its program."""
    words = list(dropwhile(lambda word: word in _KEYWORDS or _ASSIGNMENT.match(word), words))
    if not words:
        return []
    parts = known_parts(words[0])
    name = parts[-1].rpartition("/")[2]
    is_pattern = name != "[" and re.search(r"[*?\[]", name)
    if is_pattern or (len(parts) > 1 and "/" not in parts[-1]):
        name = unknown(words[0])
    return [name, *words[1:]]


def started_by(words: Words, stdin: str | None) -> Iterator[Words | Script]:
    """Yield what a command runs in turn. `stdin` is its input, if the line itself gives that."""
    name, *arguments = words
    if name in SHELLS:
        yield from _shell(name, arguments, stdin)
    elif name in ("source", "."):
        yield from _script_file(arguments[0], name, stdin) if arguments else ()
    elif name == "eval":
        yield Script(" ".join(arguments[arguments[:1] == ["--"] :]))
    elif name == "trap":
        yield from map(Script, _options(arguments, _Syntax())[1][:-1][:1])
    elif name == "find":
        yield from _find(arguments)
    elif name == "git":  # So that a rule finds the verb of `git -C app push` in second place.
        options, rest = _options(arguments, _GIT)
        yield from [[name, *rest]] if options and rest else ()
    else:
        for size in (1, 2, 3):
            if len(words) >= size and (wrapper := " ".join(words[:size])) in _WRAPPERS:
                yield from _wrapped(wrapper, words[size:], stdin)


def _wrapped(name: str, arguments: Words, stdin: str | None) -> Iterator[Words | Script]:
    syntax = _WRAPPERS[name]
    options, rest = _options(arguments, syntax)
    if syntax.operands:  # Options may follow them, too.
        later, rest = _options(rest[syntax.operands :], syntax)
        options |= later
    if scripts := [options[key] for key in syntax.script if key in options]:
        yield from map(Script, scripts)
    elif name == "env" and (text := options.get("S") or options.get("split-string")):
        yield Script(" ".join(["env", text, *rest]))
    elif name == "xargs" and rest:
        yield _xargs(options, rest)
    elif name in ("ssh", "watch") and rest:
        yield Script(" ".join(rest))
    elif rest and not (name == "command" and options.keys() & {"v", "V"}):
        yield rest
    elif name in ("ssh", "su") or (
        name in ("sudo", "doas") and options.keys() & {"i", "s", "login", "shell"}
    ):
        yield _input_of(name, stdin)


def _options(arguments: Words, syntax: _Syntax) -> tuple[dict[str, str], Words]:
    """Split off the leading options. One that is not known could be any, so it ends them."""
    options: dict[str, str] = {}
    rest = arguments[::-1]
    while rest and rest[-1].startswith(("-", "+") if syntax is _SHELL else "-"):
        if not is_known(rest[-1].partition("=")[0]):
            break
        if (word := rest.pop()) == "--":
            break
        if word.startswith("--"):
            key, equals, value = word[2:].partition("=")
            takes_next = not equals and key in syntax.long.split()
            options[key] = rest.pop() if takes_next and rest else value
            continue
        for place, letter in enumerate(word[1:], start=2):
            options[letter] = ""
            if letter in syntax.short:
                options[letter] = word[place:] or (rest.pop() if rest else "")
                break
    return options, rest[::-1]


def _shell(name: str, arguments: Words, stdin: str | None) -> Iterator[Words | Script]:
    options, rest = _options(arguments, _SHELL)
    if "c" in options or "command" in options:
        yield Script(options.get("command") or "".join(rest[:1]))
    elif rest and "s" not in options:
        yield from _script_file(rest[0], name, stdin)
    elif not options.keys() & {"version", "help"}:
        yield _input_of(name, stdin)


def _script_file(path: str, shell: str, stdin: str | None) -> Iterator[Words | Script]:
    """Yield what a shell runs from a script's path, where that is its input or is unknown.

    A named script is a program like any other, whose contents no rule sees.
    """
    if path.startswith(_STREAMS):
        yield _input_of(shell, stdin)
    elif not is_known(path) and "/" not in known_parts(path)[-1]:
        yield [unknown(path)]


def _input_of(shell: str, stdin: str | None) -> Words | Script:
    return [unknown(f"the input of {shell}")] if stdin is None else Script(stdin)


def _xargs(options: dict[str, str], command: Words) -> Words:
    given = [options[key] or "{}" for key in ("I", "J", "i", "replace") if key in options]
    if not given:
        return [*command, unknown("the input of xargs", several=True)]
    return [_with_unknown(word, given[0]) for word in command]


def _find(arguments: Words) -> Iterator[Words]:
    command: Words | None = None
    for word in (*arguments, ";"):
        if command is None:
            command = [] if word in ("-exec", "-execdir", "-ok", "-okdir") else None
        elif word == ";" or (word == "+" and command[-1:] == ["{}"]):
            yield command
            command = None
        else:  # As an argument, `{}` is a path and never an option, so it stays as it is.
            command.append(word if command else _with_unknown(word, "{}"))


def _with_unknown(word: str, placeholder: str) -> str:
    if is_known(word) and is_known(placeholder):
        return word.replace(placeholder, unknown(placeholder))
    return unknown(written(word), several=may_split(word))
