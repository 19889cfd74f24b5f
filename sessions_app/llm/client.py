"""Call a model: the body that is sent, and the one layer that retries and keeps time."""

import json
import random
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import orjson

from sessions_app.errors import ModelError
from sessions_app.llm.cost import cost_of
from sessions_app.llm.diagnosis import diagnose_event
from sessions_app.llm.errors import TransientError
from sessions_app.llm.protocols.anthropic import request as anthropic
from sessions_app.llm.protocols.anthropic.reader import AnthropicReader
from sessions_app.llm.protocols.chat_completions import request as chat
from sessions_app.llm.protocols.chat_completions.reader import ChatCompletionsReader
from sessions_app.llm.reader import ReplyReader
from sessions_app.llm.replies import answer_so_far, well_formed
from sessions_app.llm.spec import Connection
from sessions_app.llm.transport import TICK_SECONDS, Received, exchange
from sessions_app.messages import ModelProfile, Reply, Request
from sessions_app.values import JsonObject

BODIES = {"openai": chat.body, "anthropic": anthropic.body}
READERS: dict[str, Callable[[], ReplyReader]] = {
    "openai": ChatCompletionsReader,
    "anthropic": AnthropicReader,
}
FIRST_BACKOFF_SECONDS = 0.5
MAX_WAIT_SECONDS = 60


def request_bytes(request: Request) -> bytes:
    """Exactly what is sent. It depends on the request alone."""
    body = BODIES[request.profile.protocol](request) | request.profile.extra_body
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:  # It holds half a surrogate pair, or a number past 64 bits.
        return well_formed(json.dumps(body, ensure_ascii=False, separators=(",", ":"))).encode()


def request_body(request: Request) -> JsonObject:
    """The JSON that is sent, which shares no part with the request."""
    body: JsonObject = json.loads(request_bytes(request))
    return body


def complete(
    connection: Connection,
    request: Request,
    on_progress: Callable[[str], None] | None = None,
    body: bytes | None = None,
) -> Reply:
    """Get one reply, or raise ModelError, ContextOverflow or AccessRefused.

    `on_progress` gets the whole answer so far, on every chunk and several times a second while
    nothing arrives. That text starts again after a retry. Whatever it raises ends the call and
    passes through untouched. `body` is for a caller that has the request's bytes already.
    """
    body = body or request_bytes(request)
    return RetryingCall(connection, request.profile, body, on_progress or (lambda text: None)).run()


class RetryingCall:
    """Failures are returned, not raised, so that nothing `on_progress` raises is taken for one."""

    def __init__(
        self,
        connection: Connection,
        profile: ModelProfile,
        body: bytes,
        on_progress: Callable[[str], None],
    ) -> None:
        self.connection = connection
        self.spec = connection.spec
        self.profile = profile
        self.body = body
        self.on_progress = on_progress
        self.started = time.monotonic()
        self.deadline = self.started + self.spec.timeout
        self.retries = 0

    def run(self) -> Reply:
        while isinstance(outcome := self._attempt(), ModelError):
            wait = self._wait_after(outcome)
            if wait is None:
                raise self._final(outcome)
            self._sleep(wait)
            self.retries += 1
        latency_ms = round((time.monotonic() - self.started) * 1000)
        cost = cost_of(self.spec, outcome.usage, outcome.cost)
        return replace(outcome, cost=cost, latency_ms=latency_ms, retries=self.retries)

    def _attempt(self) -> Reply | ModelError:
        draft = READERS[self.profile.protocol]()
        ended = False
        with closing(exchange(self.connection, self.body)) as arrivals:
            while time.monotonic() < self.deadline:
                try:
                    received = next(arrivals)
                    if received:
                        ended = self._read(draft, received) or ended
                except StopIteration:
                    break
                except ModelError as error:
                    # Once the server has said why the reply ended, only usage can be lost.
                    if draft.finish and isinstance(error, TransientError):
                        break
                    return error
                self.on_progress(answer_so_far(draft.text))
                # Reading on for a tick lets the response end, and its connection be used again.
                if ended and received is None:
                    break
        if draft.finish:
            return draft.reply(self.profile.model)
        if time.monotonic() >= self.deadline:
            return ModelError(f"No complete reply came within {self.spec.timeout:g} s (timeout).")
        return TransientError("The stream ended before the reply was complete.")

    def _read(self, draft: ReplyReader, received: Received) -> bool:
        """Add to the draft, and tell whether the server has said that nothing follows."""
        text = received.text.strip()
        if text in {"", "[DONE]"} and not received.whole:
            return bool(text)
        try:
            event = json.loads(text)
            if event.get("error") or event.get("object") == "error":
                raise diagnose_event(self.connection, event)
            if received.whole:
                draft.read_document(event)
            else:
                draft.read_event(event)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ModelError(
                f"The answer from {self.spec.url} is not in the {self.spec.protocol} protocol. "
                "Check protocol and base_url."
            ) from error
        return event.get("type") == "message_stop"

    def _wait_after(self, error: ModelError) -> float | None:
        """Seconds until the next attempt, or None if there is to be none."""
        if not isinstance(error, TransientError) or self.retries >= self.spec.retries:
            return None
        backoff = FIRST_BACKOFF_SECONDS * 2**self.retries * random.uniform(0.75, 1)
        wait = min(backoff if error.retry_after is None else error.retry_after, MAX_WAIT_SECONDS)
        return wait if time.monotonic() + wait < self.deadline else None

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self.on_progress("")
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, TICK_SECONDS))
            self.on_progress("")

    def _final(self, error: ModelError) -> ModelError:
        tries = f" Tried {self.retries + 1} times." if self.retries else ""
        message = f"Model {self.connection.name!r}: {error}{tries}"
        if isinstance(error, TransientError):
            error = ModelError()
        error.args = (message,)
        error.retries = self.retries
        return error
