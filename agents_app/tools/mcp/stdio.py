"""Runs a server as a child process.

The SDK's own transport buffers a line of any length, and leaves the child behind after a crash.
"""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from agents_app.definition.tools import McpServer
from agents_app.tools.mcp.wire import Unsent, Wire
from sessions_app.masking import vault
from sessions_app.masking.mask import mask_text

CHUNK_BYTES = 65_536
STDERR_BYTES = 16_000
STDERR_LINES = 8
GRACE_SECONDS = 1

# The read returns when the console's end of the pipe closes, which even kill -9 brings about.
_WATCHDOG = "trap '' TERM HUP; read _; sleep 1; kill -s TERM 0; sleep 1; kill -s KILL 0"


@asynccontextmanager
async def stdio_transport(server: McpServer, folder: str | None, wire: Wire) -> AsyncIterator[Any]:
    given = server.env | {name: vault.required_variable(name) for name in server.pass_env}
    incoming, from_server = anyio.create_memory_object_stream[SessionMessage]()
    to_server, outgoing = anyio.create_memory_object_stream[SessionMessage]()
    with _process_group() as group, incoming, from_server, to_server, outgoing:
        process = await _spawn(server, folder, get_default_environment() | given, group)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_read, process, incoming, wire)
                tasks.start_soon(_write, process, outgoing)
                tasks.start_soon(_keep_stderr, process, given, wire)
                yield from_server, to_server
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await _stop(process, group)


@contextmanager
def _process_group() -> Iterator[int]:
    """A process group that does not outlive the console, led by a shell that sees to that."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.environ.get("PATH", os.defpath)},
        process_group=0,
    ) as watchdog:
        try:
            yield watchdog.pid
        finally:
            _signal(watchdog.pid, signal.SIGKILL)


async def _spawn(server: McpServer, folder: str | None, env: dict[str, str], group: int) -> Process:
    assert server.command is not None
    program, *arguments = server.command
    if program in ("python", "python3") and not shutil.which(program, path=env.get("PATH")):
        program = sys.executable
    try:
        return await asyncio.create_subprocess_exec(
            program,
            *arguments,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd=folder,
            env=env,
            process_group=group,
        )
    except OSError as error:
        raise Unsent(f"It cannot be started. {error.filename}: {error.strerror}.") from None


async def _read(
    process: Process, incoming: MemoryObjectSendStream[SessionMessage], wire: Wire
) -> None:
    assert process.stdout is not None
    pending = bytearray()
    while chunk := await process.stdout.read(CHUNK_BYTES):
        if not wire.admits(len(chunk), chunk.count(b"\n")):
            return
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                # Servers print banners and debugging here too. Those are passed over.
                with suppress(ValueError, anyio.BrokenResourceError):
                    text = line.decode("utf-8-sig", "replace")
                    message = jsonrpc_message_adapter.validate_json(text, by_name=False)
                    await incoming.send(SessionMessage(message))

    await _exit_of(process)
    await anyio.sleep(0.05)  # Its last answer and its standard error may still be on their way.
    status = process.returncode
    wire.cut("It closed its output." if status is None else f"It exited with status {status}.")


async def _write(process: Process, outgoing: MemoryObjectReceiveStream[SessionMessage]) -> None:
    assert process.stdin is not None
    async for each in outgoing:
        line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
        with suppress(OSError):  # The reader reports a death, with its cause.
            process.stdin.write(f"{line}\n".encode())
            await process.stdin.drain()


async def _keep_stderr(process: Process, given: dict[str, str], wire: Wire) -> None:
    assert process.stderr is not None
    tail = b""
    while chunk := await process.stderr.read(CHUNK_BYTES):
        tail = (tail + chunk)[-STDERR_BYTES:]
        text = tail.decode(errors="replace")
        if len(tail) == STDERR_BYTES:
            text = text.partition("\n")[2]  # What is left of a cut secret would not be recognised.
        for name, value in given.items():
            text = text.replace(value, f"${name}") if len(value) >= 8 else text
        lines = mask_text(text).strip().splitlines()[-STDERR_LINES:]
        wire.last_words = "\n".join(line[:300] for line in lines)
        await anyio.sleep(0.01)  # A flood is slowed down, so that it cannot take a whole core.


async def _stop(process: Process, group: int) -> None:
    """Ask by closing its input, then by SIGTERM. Leaving the process group kills what remains."""
    assert process.stdin is not None
    process.stdin.close()
    for escalation in (signal.SIGTERM, signal.SIGKILL):
        await _exit_of(process)
        _signal(group, escalation)
    await _exit_of(process)
    # Pipes with unread output stay open until this, for which asyncio has no public name.
    process._transport.close()  # type: ignore[attr-defined]


async def _exit_of(process: Process) -> None:
    """Wait briefly for the process to exit.

    `Process.wait` would also wait for the pipes, which a grandchild may hold.
    """
    with anyio.move_on_after(GRACE_SECONDS):
        while process.returncode is None:
            await anyio.sleep(0.01)


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
