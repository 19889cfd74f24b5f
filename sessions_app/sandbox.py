"""Runs a pure function in a helper process, under limits on its CPU time and memory.

This is for work whose cost someone else decides: a schema, a CEL or a JMESPath expression. In a
thread it could hold the interpreter, and so the whole console, and nothing could stop it. It limits
cost alone, and is no protection against code.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

MAX_SECONDS = 2.0
"""Of CPU time, so a busy machine gives the same answers as an idle one."""
MAX_BYTES = 2**30
MAX_HELPERS = 8
MAX_HELPERS_FOR_ONE = 2
"""For one schema or expression, so that a costly one leaves helpers to the others."""
MAX_IDLE_HELPERS = 2

_idle: list["subprocess.Popen[bytes]"] = []
_busy: list[object] = []
"""The schema or expression that each working helper has."""
_freed = threading.Condition()
os.register_at_fork(after_in_child=_idle.clear)


class TooCostly(Exception):
    """The work passed a limit. The message says which, as the end of a sentence."""


def limited(function: Callable[..., T], *arguments: Any, seconds: float = MAX_SECONDS) -> T:
    """Call a function of a module that needs no Django. What it raises is raised here.

    Its first argument is what decides the cost: the schema or the expression.
    """
    request = pickle.dumps((function, arguments, seconds))
    with _slot_for(arguments[:1]):
        helper = _helper()
        assert helper.stdin and helper.stdout
        try:
            helper.stdin.write(request)
            helper.stdin.flush()
            has_failed, outcome = pickle.load(helper.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            is_late = _dismiss(helper) == -signal.SIGPROF
            has_failed, outcome = (
                True,
                TooCostly(f"it takes over {seconds:g} s") if is_late else None,
            )
        else:
            if len(_idle) < MAX_IDLE_HELPERS:
                _idle.append(helper)
            else:
                _dismiss(helper)
    if not has_failed:
        result: T = outcome
        return result
    if outcome is None or isinstance(outcome, MemoryError):
        raise TooCostly(f"it needs over {MAX_BYTES >> 20:,} MB of memory")
    raise outcome


@contextmanager
def _slot_for(source: object) -> Iterator[None]:
    with _freed:
        _freed.wait_for(
            lambda: len(_busy) < MAX_HELPERS and _busy.count(source) < MAX_HELPERS_FOR_ONE
        )
        _busy.append(source)
    try:
        yield
    finally:
        with _freed:
            _busy.remove(source)
            _freed.notify_all()


def _helper() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (helper := _idle.pop()).poll() is not None:
            _dismiss(helper)
        return helper
    # It gets none of the console's secrets, and no Ctrl-C: it ends when its input is closed.
    root = str(Path(__file__).parents[1])
    start = f"import sys; sys.path.insert(0, {root!r}); from {__name__} import serve; serve()"
    return subprocess.Popen(
        [sys.executable, "-P", "-c", start],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={key: value for key, value in os.environ.items() if key.startswith(("PYTHON", "LD_"))},
        start_new_session=True,
    )


def _dismiss(helper: "subprocess.Popen[bytes]") -> int:
    """Close its pipes, and return its exit status."""
    with suppress(OSError), helper:
        pass
    return helper.wait()


def serve() -> None:
    """Answer requests until the console closes the pipe. The timer's signal ends the process."""
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    called = set()
    while True:
        try:
            function, arguments, seconds = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        # The first call of a function also imports its libraries.
        signal.setitimer(signal.ITIMER_PROF, seconds + (function not in called))
        called.add(function)
        try:
            answer = pickle.dumps((False, function(*arguments)))
        except Exception as error:
            answer = pickle.dumps((True, error))
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()
