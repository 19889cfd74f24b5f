"""Runs a program in the foreground, as if the shell had started it."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def run_in_foreground(
    command: Sequence[str], environment: Mapping[str, str], each_second: Callable[[], None]
) -> int:
    """Run the command on this terminal, pass signals on to it, and return its status.

    Death by a signal is 128 plus its number, as a shell reports it. Those signals are ignored
    afterwards, so that one Ctrl-C too many cannot interrupt the caller's cleaning up.
    """
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        if child is None:
            early.append(number)
        # The terminal has signalled the child too, and many programs quit at a second Ctrl-C.
        elif not (number in _FROM_THE_KEYBOARD and _has_the_terminal()):
            child.send_signal(number)

    # One that is ignored, as under `nohup`, must stay so for the child.
    heard = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    for number in heard:
        signal.signal(number, pass_on)
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        for missed in early:
            child.send_signal(missed)
        while True:
            with suppress(subprocess.TimeoutExpired):
                status = child.wait(timeout=1)
                return status if status >= 0 else 128 - status
            each_second()
    finally:
        for number in heard:
            signal.signal(number, signal.SIG_IGN)


def _has_the_terminal() -> bool:
    with suppress(OSError), Path(os.ctermid()).open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
