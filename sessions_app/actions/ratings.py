"""A judgement of a run, by an operator or by the end user. An operator's selects for exports."""

from typing import Literal

from sessions_app.errors import Invalid, NotFound
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft
from sessions_app.log.read import read_backwards, read_events, rows_of, to_events
from sessions_app.log.registry import Payload, register
from sessions_app.models import Session

Rating = Literal["up", "down"]
MAX_NOTE_CHARS = 4_000


@register
class RunRated(Payload):
    """Of the run that its envelope names, or else of the session. No model is sent it."""

    event_type = "RUN_RATED"
    structure = frozenset({"by_user"})
    spelled_out = frozenset({"rating"})

    rating: Rating | None = None
    """None takes a rating back."""
    comment: str = ""
    by_user: bool = False
    """The end user gave it, and a program passed it on. It replaces no operator's rating."""


def rate_run(
    session: Session,
    run_id: str | None,
    rating: Rating | None,
    *,
    actor: str,
    note: str = "",
    by_user: bool = False,
) -> None:
    """Log a rating of a run, or of a session that has none, unless it is rated so already."""
    if len(note) > MAX_NOTE_CHARS:
        raise Invalid(f"A note may hold at most {MAX_NOTE_CHARS:,} characters.")
    if note.strip() and not rating:
        raise Invalid("A note needs a rating to go with.")
    of_the_run = rows_of(session).filter(run_id=run_id)
    if run_id is not None and ("\0" in run_id or not of_the_run.exists()):
        raise NotFound(f"The session {session.name} has no event of run {run_id[:200]!r}.")
    new = RunRated(rating=rating, comment=note.strip(), by_user=by_user)
    with locked(session):
        rows = of_the_run.filter(event_type=RunRated.event_type).order_by("-run_id", "-seq")
        earlier = (event.as_a(RunRated) for event in to_events(rows))
        same = (each for each in earlier if each.by_user == by_user)
        if new != next(same, RunRated(by_user=by_user)):
            append(session, Draft(new, run_id=run_id), actor=actor)


def latest_run(session: Session) -> str | None:
    """Name the run of the session's last reply, if that has one."""
    replies = read_backwards(session, session.last_seq, page_size=1, event_type="ASSISTANT_MSG")
    return next((event.run_id for event in replies), None)


def current_ratings(session: Session) -> list[tuple[str | None, RunRated]]:
    """Return the ratings in force, each with its run's id."""
    latest = {
        (event.run_id, event.body.by_user): event.body
        for event in read_events(session, event_type=RunRated.event_type)
        if isinstance(event.body, RunRated)
    }
    return [(run_id, rated) for (run_id, _), rated in latest.items() if rated.rating]


def ratings_in(session: Session) -> dict[str, Rating]:
    """Return the operators' current rating of each rated run in the session, by run id."""
    rated = current_ratings(session)
    return {run: each.rating for run, each in rated if run and each.rating and not each.by_user}
