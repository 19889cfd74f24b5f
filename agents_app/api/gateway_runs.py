"""Reads an external agent's run from the log, since it has no row and logs no end."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from agents_app.gateway.events import GatewayRequest
from agents_app.gateway.holds import waiting_in
from agents_app.gateway.lines import LONGEST_CALL_NANOSECONDS
from agents_app.models import Run
from sessions_app.access.policy import Principal
from sessions_app.log.event import Event
from sessions_app.log.read import first_events_of, rows_of, to_events
from sessions_app.log.rows import all_rows
from sessions_app.models import Session

_PROGRESS = ("GATEWAY_REQUEST", "MODEL_CALL", "ASSISTANT_MSG", "TOOL_CALL", "TOOL_STARTED")


@dataclass(frozen=True)
class GatewayRun:
    session: Session
    status: Run.Status
    created_at: datetime
    finished_at: datetime | None = None
    error: str = ""


def find_gateway_run(principal: Principal, run_id: str) -> GatewayRun | None:
    where = {"run_id": run_id, "event_type": GatewayRequest.event_type, "origin": "live"}
    found = all_rows().filter(**where).values_list("session_id", flat=True)
    if not run_id.isprintable() or not (keys := list(found[:1])):
        return None
    session = Session.objects.get(pk=keys[0])
    principal.require_agent(session.agent)

    [first] = first_events_of(session, [run_id])
    rows = rows_of(session).filter(run_id=run_id).order_by("-run_id", "-seq")
    if rows.filter(seq__in=[held.request_seq for held in waiting_in(session)]).exists():
        return GatewayRun(session, Run.Status.WAITING, first.time)
    [last] = to_events(rows.filter(event_type__in=_PROGRESS)[:1])
    calls = to_events(rows.filter(event_type="MODEL_CALL")[:1])
    if _is_under_way(last):
        return GatewayRun(session, Run.Status.RUNNING, first.time)
    error = _error(last, calls[0] if calls else None)
    status = Run.Status.FAILED if error else Run.Status.DONE
    return GatewayRun(session, status, first.time, last.time, error)


def _is_under_way(last: Event) -> bool:
    """Tell whether the model or one of the client's tools may still be at work."""
    is_recent = (timezone.now() - last.time).total_seconds() * 1e9 < LONGEST_CALL_NANOSECONDS
    return is_recent and last.event_type not in ("MODEL_CALL", "ASSISTANT_MSG")


def _error(last: Event, call: Event | None) -> str:
    if last.event_type == GatewayRequest.event_type:
        return "No answer was logged."
    is_its_end = call is not None and call.event_id in (last.event_id, last.caused_by)
    return str(call.payload.get("error", "")) if call and is_its_end else ""
