"""Rebuilds the request of any recorded model call, and checks it against its digest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sessions_app.context import projection
from sessions_app.context.calls import digest_of
from sessions_app.context.derive import derive_context, request_for
from sessions_app.errors import Refusal
from sessions_app.llm.client import request_body
from sessions_app.llm.types import JsonObject, Request
from sessions_app.log.payloads import ModelCall
from sessions_app.models import Session

Rebuilder = Callable[[Session, ModelCall], Request]
_rebuilders: dict[str, Rebuilder] = {}


@dataclass(frozen=True)
class Rebuilt:
    verdict: Literal["matches", "differs", "unsupported"]
    """`unsupported` when the call was made by a newer release, or by an app that is not here."""
    body: JsonObject | None = None


def rebuilder(purpose: str) -> Callable[[Rebuilder], Rebuilder]:
    """Register the function that rebuilds requests of this purpose from the log."""
    return lambda function: _rebuilders.setdefault(purpose, function)


def rebuild(session: Session, call: ModelCall) -> Rebuilt:
    if call.projection != projection.VERSION or call.purpose not in _rebuilders:
        return Rebuilt("unsupported")
    try:
        body = request_body(_rebuilders[call.purpose](session, call))
    except Refusal:
        return Rebuilt("differs")
    return Rebuilt("matches" if digest_of(body) == call.digest else "differs", body)


@rebuilder("step")
def _step(session: Session, call: ModelCall) -> Request:
    return request_for(derive_context(session, call.built_at))
