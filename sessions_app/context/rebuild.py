"""Rebuilds the request of any recorded model call, and checks it against its digest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from django.core.exceptions import ImproperlyConfigured

from sessions_app.context import projection
from sessions_app.context.derive import derive_context, request_for
from sessions_app.context.model_calls import digest_of
from sessions_app.errors import NotFound, Refusal
from sessions_app.llm.client import request_body
from sessions_app.log.files.stores import Unreadable
from sessions_app.log.payloads import ModelCall
from sessions_app.log.registry import REDACTED
from sessions_app.log.tombstones import redactions_after
from sessions_app.messages import Request
from sessions_app.models import Session
from sessions_app.values import JsonObject

Rebuilder = Callable[[Session, ModelCall], Request | JsonObject]
REBUILDERS: dict[tuple[str, int], Rebuilder] = {}
"""By purpose and version."""


class BuiltElsewhere(NotFound):
    """A rebuilder needs more than the session's log, and this is only a copy of that."""


@dataclass(frozen=True)
class Rebuilt:
    verdict: Literal["matches", "differs", "redacted", "unsupported"]
    """`unsupported` when the call is of a later version, or of an app that is not here."""
    body: JsonObject | None = None


def rebuilder(purpose: str, version: int = 1) -> Callable[[Rebuilder], Rebuilder]:
    """Register the function that rebuilds requests of this purpose and version from the log.

    To change what a purpose sends, register a new version beside the old, and pass it to
    `call_model`. A call that was built some other way names that in its `inputs`, as `rebuilder`.
    """

    def register(function: Rebuilder) -> Rebuilder:
        if REBUILDERS.setdefault((purpose, version), function) is not function:
            raise ImproperlyConfigured(f"Version {version} of {purpose} has two rebuilders.")
        return function

    return register


def rebuild(session: Session, call: ModelCall) -> Rebuilt:
    if call.digest == REDACTED:
        return Rebuilt("redacted")
    if (build := _rebuilder_for(call)) is None:
        return Rebuilt("unsupported")
    try:
        request = build(session, call)
        body = request_body(request) if isinstance(request, Request) else request
    except Unreadable:
        raise  # That says nothing about the request.
    except BuiltElsewhere:
        return Rebuilt("unsupported")
    except (Refusal, LookupError, TypeError, ValueError):  # An imported record can say anything.
        body = None
    if body is not None and digest_of(body) == call.digest:
        return Rebuilt("matches", body)
    return Rebuilt("redacted" if _is_touched(session, call) else "differs", body)


def has_sound_inputs(call: ModelCall) -> bool:
    """Tell whether an imported call's `inputs` make sense, by rebuilding it on an empty session."""
    if call.digest == REDACTED or (call.purpose == "step" and not call.inputs):
        return True
    try:
        if build := _rebuilder_for(call):
            build(Session(pk=0), call)
    except (NotFound, Session.DoesNotExist):
        return True  # It got as far as looking for the events that the inputs name.
    except (Refusal, ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
        return False
    return True


def _rebuilder_for(call: ModelCall) -> Rebuilder | None:
    kind = str(call.inputs.get("rebuilder", call.purpose))
    return REBUILDERS.get((kind, call.projection))


def _is_touched(session: Session, call: ModelCall) -> bool:
    """Whether something that the request could have held was erased after it was built."""
    records = redactions_after(session, call.built_at)
    return any(seq <= call.built_at for record in records for seq in record.seqs)


@rebuilder("step", projection.VERSION)
def _step(session: Session, call: ModelCall) -> Request:
    return request_for(derive_context(session, call.built_at))
