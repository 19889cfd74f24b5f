"""What every kind of tool looks like to the loop, and the limits that all of them run under."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from django.db import connections

from agents_app.definition.arguments import mistake_in
from agents_app.definition.fields import spoken
from agents_app.definition.tools import Effect
from agents_app.selection import select
from sessions_app.errors import Refusal
from sessions_app.log.event import Event
from sessions_app.log.packing import MAX_PAYLOAD_CHARS
from sessions_app.log.payloads import Image
from sessions_app.log.token_count import clip
from sessions_app.messages import ToolSpec
from sessions_app.models import Session
from sessions_app.sandbox import TooCostly, limited
from sessions_app.values import JsonObject, dumps, well_formed
from sessions_app.work.bulkheads import take_share
from sessions_app.work.cpu_turns import waiting

if TYPE_CHECKING:
    from agents_app.models import Agent


@dataclass(frozen=True)
class Invocation:
    agent: "Agent"
    session: Session
    arguments: JsonObject
    call: Event | None = None
    """None when the tool gives a run its observation."""


@dataclass(frozen=True)
class Outcome:
    text: str
    is_error: bool = False
    interrupted: bool = False
    """The tool was reached but never answered, so it may or may not have acted."""
    paged: bool = False
    selected: str | None = None
    latency_ms: int | None = None
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    effect: Effect
    run: Callable[[Invocation], Outcome]
    timeout: float = 30
    select: str | None = None
    keep_keys: tuple[str, ...] = ()
    transactional: bool = False
    """It changes only the console's own database, in the transaction that logs its result."""
    why_ask: str = "The tool is destructive."
    server: str = ""
    """What answers it, if other tools may share that."""

    def take_share(self) -> None:
        """Take a share of the threads that may wait for this tool, or give the run's back."""
        if not self.transactional:
            take_share(self.server or f"the tool {self.spec.name}")


def invoke(tool: Tool, invocation: Invocation) -> Outcome:
    """Run the tool. Whatever it does, there is an outcome within its time limit."""
    if tool.transactional:
        try:
            return tool.run(invocation)
        except Refusal as refusal:
            return Outcome(str(refusal), is_error=True)

    started = time.monotonic()
    answer: Future[Outcome] = Future()
    # A thread cannot be killed, so one that overruns is left behind.
    threading.Thread(target=_work, args=(tool, invocation, answer), daemon=True).start()
    try:
        with waiting():
            outcome = answer.result(tool.timeout)
    except TimeoutError:
        outcome = timed_out(tool.timeout)
    latency_ms = round((time.monotonic() - started) * 1000)
    outcome = replace(outcome, text=well_formed(outcome.text))
    if tool.select and not outcome.is_error:
        outcome = _selecting(tool.select, outcome)
    return replace(_loggable(outcome), latency_ms=latency_ms)


def timed_out(seconds: float) -> Outcome:
    return Outcome(f"No answer within {spoken(seconds)}.", is_error=True, interrupted=True)


def caption_of(image: Image) -> str:
    """The text that stands for an image in an answer, beside the image itself."""
    return f"[{image.media_type}: {len(image.data.rstrip('=')) * 3 // 4:,} bytes]"


def pictured(image: Image) -> Outcome:
    return Outcome(caption_of(image), images=(image,))


def too_large(max_bytes: int) -> Outcome:
    text = f"The tool ran, but its answer was over the limit of {max_bytes:,} bytes."
    return Outcome(text, is_error=True)


def _work(tool: Tool, invocation: Invocation, answer: "Future[Outcome]") -> None:
    try:
        answer.set_result(tool.run(invocation))
    except Refusal as refusal:
        answer.set_result(Outcome(str(refusal), is_error=True))
    except BaseException as error:  # Even `sys.exit` in a tool is only that tool's failure.
        answer.set_result(Outcome(f"{type(error).__name__}: {str(error)[:4000]}", is_error=True))
    finally:
        connections.close_all()


def _loggable(outcome: Outcome) -> Outcome:
    """Replace an answer that is too large to log with an error.

    Escapes and a selection can take an answer that is under `max_bytes` past the log's limit.
    """
    if len(dumps([outcome.text, outcome.selected])) < MAX_PAYLOAD_CHARS * 0.9:
        return outcome
    return Outcome("The tool ran, but its answer is too large to log.", is_error=True)


def _selecting(expression: str, outcome: Outcome) -> Outcome:
    try:
        return replace(outcome, selected=limited(select, expression, outcome.text))
    except ValueError as error:
        cause = str(error)
    except TooCostly as error:
        cause = f"failed ({error})"
    answer = clip(outcome.text, 1_000_000, " […] ")
    return replace(outcome, selected=f"The tool's `select` {cause}. The answer:\n{answer}")


def unfit_to_observe(tool: Tool | None) -> str | None:
    """Why this tool cannot open a run, if it cannot."""
    if tool is None:
        return "The agent has no such tool"
    if tool.effect != "read" or tool.transactional:
        return 'An observation needs a tool with effect = "read"'
    return (
        "An observation needs a tool that takes no arguments" if mistake_in(tool.spec, {}) else None
    )
