"""An operator's judgement of a run, which decides whether an export for fine-tuning keeps it."""

from typing import Literal

from sessions_app.errors import NotFound
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft
from sessions_app.log.read import read_events, rows_of, to_events
from sessions_app.log.registry import Payload, register
from sessions_app.models import Session

Rating = Literal["up", "down"]


@register
class RunRated(Payload):
    """Of the run that its envelope names. The latest one counts, and no model reads it."""

    event_type = "RUN_RATED"
    spelled_out = frozenset({"rating"})

    rating: Rating | None = None
    """None takes a rating back."""


def rate_run(session: Session, run_id: str, rating: Rating | None, *, actor: str) -> None:
    """Log a rating of a run, unless the run has that rating already."""
    of_the_run = rows_of(session).filter(run_id=run_id)
    if "\0" in run_id or not of_the_run.exists():
        raise NotFound(f"The session {session.name} has no event of run {run_id[:200]!r}.")
    with locked(session):
        latest = of_the_run.filter(event_type=RunRated.event_type).order_by("-run_id", "-seq")[:1]
        current = next((event.payload.get("rating") for event in to_events(latest)), None)
        if rating != current:
            append(session, Draft(RunRated(rating=rating), run_id=run_id), actor=actor)


def ratings_in(session: Session) -> dict[str, Rating]:
    """The current rating of each rated run in the session, by run id."""
    latest = {
        event.run_id: event.body.rating
        for event in read_events(session, event_type=RunRated.event_type)
        if isinstance(event.body, RunRated)
    }
    return {run_id: rating for run_id, rating in latest.items() if run_id and rating}
