"""Reads what pages and exports must know of the gateway's events, which a higher app defines."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from sessions_app.log.event import Event
from sessions_app.log.read import events_by_id, events_of_runs
from sessions_app.models import Session

GATEWAY_REQUEST, GATEWAY_REPLY = "GATEWAY_REQUEST", "GATEWAY_REPLY"
ASIDES = ("sub-agent", "branch", "side call")
SUB_AGENT_RUN = "sub-agent:"
"""Begins the id of an imported sub-agent's run, which has no request to tell it by."""


def is_clients_reminder(event: Event) -> bool:
    """Tell whether this is a system message from the middle of a client's history."""
    sources = ("a system message", "a developer message")
    return event.event_type == "OBSERVATION" and event.payload.get("source") in sources


def asides_among(
    session: Session, run_ids: Collection[str | None], near: Iterable[Event]
) -> dict[str | None, str]:
    """Return the kind of each of these runs that is not on its session's main line.

    Any request of a run tells, so the log is read only for runs that have none among `near`.
    """
    imported: dict[str | None, str] = {
        run_id: "sub-agent" for run_id in run_ids if run_id and run_id.startswith(SUB_AGENT_RUN)
    }
    from_clients = [event for event in near if event.run_id and event.actor.startswith("token:")]
    if not from_clients:
        return imported
    requests = {e.run_id: e for e in from_clients if e.event_type == GATEWAY_REQUEST}
    missing = [run_id for run_id in run_ids if run_id and run_id not in requests]
    requests |= {e.run_id: e for e in events_of_runs(session, missing, event_type=GATEWAY_REQUEST)}
    kinds = {run: requests[run].payload.get("aside") for run in run_ids if run in requests}
    return imported | {run_id: str(kind) for run_id, kind in kinds.items() if kind in ASIDES}


def without_other_conversations(session: Session, events: Iterator[Event]) -> Iterator[Event]:
    """Leave out a gateway client's sub-agents and side calls, which have prompts of their own."""
    while page := list(islice(events, 100)):
        kinds = asides_among(session, {event.run_id for event in page}, page)
        yield from (e for e in page if kinds.get(e.run_id) not in ("sub-agent", "side call"))


def is_in_models_place(session: Session, event: Event) -> bool:
    """Tell whether a person or the console wrote this reply to a client, and not the model.

    Such a reply names the request as its cause, where a model's names its `MODEL_CALL`.
    """
    if event.event_type != "ASSISTANT_MSG" or event.actor.startswith("agent:"):
        return False
    causes = events_by_id(session, [event.caused_by]) if event.caused_by else {}
    return any(cause.event_type == GATEWAY_REQUEST for cause in causes.values())
