"""Calls a model, and describes the call so that its request can be rebuilt and checked."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Protocol

from sessions_app.context.size import MIN_CALIBRATION, looks_truncated
from sessions_app.errors import ModelError
from sessions_app.llm.client import complete, request_bytes
from sessions_app.llm.connections import note_window
from sessions_app.llm.errors import ContextOverflow
from sessions_app.llm.spec import Connection
from sessions_app.log.event import Draft
from sessions_app.log.payloads import ModelCall
from sessions_app.messages import Reply, Request
from sessions_app.models import Session
from sessions_app.values import JsonObject, dumps, well_formed
from sessions_app.warnings import warn
from sessions_app.work.bulkheads import take_share
from sessions_app.work.cpu_turns import waiting


@dataclass(frozen=True)
class Attempt:
    """A call that has been made but not yet logged. It has either a reply or an error."""

    record: ModelCall
    retries: int
    reply: Reply | None = None
    error: ModelError | None = None

    def draft(self, *, blank: bool = False) -> Draft:
        """Return the event to log. `blank` leaves out its words, as after a redaction."""
        record = self.record
        if blank:
            record = ModelCall.model_validate(record.blank(record.model_dump()))
        return Draft(record, retry_count=self.retries)


class Meter(Protocol):
    """A budget, handed down by the app that keeps it."""

    def permit(self, tokens: int) -> None:
        """Raise a `Refusal` unless a request of this size may be sent."""

    def charge(self, call: ModelCall) -> None:
        """Called in the transaction that logs the call."""


def digest_of(body: JsonObject) -> str:
    return sha256(dumps(body).encode()).hexdigest()


def take_share_of_model(name: str) -> None:
    take_share(f"the model {name}")


def call_model(
    connection: Connection,
    request: Request,
    *,
    purpose: str,
    built_at: int,
    estimate: int,
    version: int = 1,
    step: int | None = None,
    inputs: JsonObject | None = None,
    body: bytes | None = None,
    on_sending: Callable[[ModelCall], None] | None = None,
    on_progress: Callable[[str], None] | None = None,
) -> Attempt:
    """Call the model, and return the outcome with a record of it for the caller to log.

    `purpose` and `version` name the rebuilder, and `inputs` is what that needs besides the log.
    A `body` is sent in place of the request's own, in the protocol of its profile.
    """
    take_share_of_model(connection.name)
    body = body or request_bytes(request)
    facts: dict[str, Any] = {
        "purpose": purpose,
        "model": connection.spec.model,
        "built_at": built_at,
        "projection": version,
        "digest": sha256(body).hexdigest(),
        "estimate": estimate,
        "step": step,
        "profile": None if purpose == "step" else request.profile,
        "inputs": inputs or {},
    }
    if on_sending:
        on_sending(ModelCall(**facts))
    started = time.monotonic()
    try:
        with waiting():
            reply = complete(connection, request, on_progress, body)
    except ModelError as error:
        if isinstance(error, ContextOverflow) and error.window:
            note_window(connection.name, error.window)
        latency_ms = round((time.monotonic() - started) * 1000)
        record = ModelCall(**facts, error=well_formed(str(error)), latency_ms=latency_ms)
        return Attempt(record, error.retries, error=error)

    has_pictures = any(message.pictures for message in request.messages)
    record = ModelCall(
        **facts,
        usage=reply.usage,
        truncated=reply.usage is not None
        and not has_pictures
        and looks_truncated(reply.usage.input, estimate, len(body)),
        cost=reply.cost,
        latency_ms=reply.latency_ms,
        finish=reply.finish,
    )
    return Attempt(record, reply.retries, reply=reply)


def warn_if_truncated(session: Session, call: ModelCall) -> None:
    if call.truncated and call.usage and call.estimate >= MIN_CALIBRATION:
        warn(
            session,
            "truncated",
            f"About {call.estimate:,} tokens were sent to {call.model}, but its server counted "
            f"{call.usage.input:,}, so it probably truncates requests. Raise the server's context "
            "length, or set context_window to match it.",
        )
