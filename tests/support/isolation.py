"""Runs a third party's program where it can reach the console and nothing else.

It gets an empty environment and home and, where the machine allows, a network namespace with only
loopback. Run as a script, this file opens the console's port in that namespace, hands the socket
to the test, which relays it, and becomes the program.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

PROGRAMS = Path(__file__).parents[2] / ".ci" / "clients" / "node_modules" / ".bin"
UNSHARE = ["unshare", "--map-root-user", "--net"]
NO_TELEMETRY = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
}
CODEX_CONFIG = """check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
"""
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@cache
def has_namespaces():
    probe = [*UNSHARE, "true"]
    return shutil.which("unshare") and subprocess.run(probe, capture_output=True).returncode == 0


@contextmanager
def isolated(command, console, home, variables=(), **options):
    """Start the command in `home`, and yield its process. Its output goes to `home/output`."""
    codex = home / ".codex" / "config.toml"
    codex.parent.mkdir(parents=True, exist_ok=True)
    codex.write_text(CODEX_CONFIG + (codex.read_text() if codex.exists() else ""))
    node = Path(shutil.which("node") or "/usr/bin/node").parent
    environment = {
        "HOME": str(home),
        "PATH": f"{PROGRAMS}:{node}:/usr/bin:/bin",
        **{name: value for name, value in console.env.items() if name.startswith("HARNESS_")},
        **NO_TELEMETRY,
        **dict(variables),
    }
    ours, theirs = socket.socketpair()
    if has_namespaces():
        command = [
            *UNSHARE,
            sys.executable,
            "-I",
            __file__,
            theirs.fileno(),
            console.port,
            *command,
        ]
    with ours, theirs, (home / "output").open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | options
        process = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            cwd=home,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            **streams,
        )
        theirs.close()
        listeners = socket.recv_fds(ours, 1, 1)[1] if has_namespaces() else []
    listeners = [socket.socket(fileno=each) for each in listeners]
    for listener in listeners:
        _in_background(_relay, listener, console.port)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        process.wait()
        for listener in listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()


def _in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _relay(listener, port):
    with suppress(OSError):
        while True:
            _in_background(_join, listener.accept()[0], port)


def _join(inside, port):
    with suppress(OSError), inside, socket.create_connection(("127.0.0.1", port)) as outside:
        answers = _in_background(_pump, outside, inside)
        _pump(inside, outside)
        answers.join()


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _enter(channel, port, *command):
    with socket.socket(fileno=int(channel)) as test, socket.socket() as listener:
        fcntl.ioctl(listener, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        listener.bind(("127.0.0.1", int(port)))
        listener.listen()
        socket.send_fds(test, [b"."], [listener.fileno()])
    os.execvp(command[0], command)


if __name__ == "__main__":
    _enter(*sys.argv[1:])
