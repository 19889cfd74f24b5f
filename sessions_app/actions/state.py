"""Working state: a session's scratchpad, which is whatever its latest STATE event says."""

from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.context.size import size_of_text
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft, Event
from sessions_app.log.payloads import State
from sessions_app.models import Session
from sessions_app.values import JsonObject, storable


def read_state(session: Session) -> tuple[JsonObject, int]:
    """The state, and the `seq` of the event that set it (0 if none has)."""
    event = now_in_force(session).get("state")
    return (event.as_a(State).values, event.seq) if event else ({}, 0)


def replace_state(
    session: Session,
    values: JsonObject,
    *,
    actor: str,
    if_seq: int | None = None,
    cause: Event | None = None,
) -> None:
    """Replace the whole state. With `if_seq`, refuse to overwrite a change made since then."""
    state = State(values=storable(values))
    with locked(session):
        current, seq = read_state(session)
        if if_seq is not None and if_seq != seq:
            raise Conflict(
                f"The state was changed meanwhile, by event {seq}. Read it again.",
                code="edit_conflict",
            )
        if state.values == current:
            return
        budget = instructions_in(now_in_force(session)).limits.state_tokens
        needed = size_of_text(state.note()).ceiling
        # A state that a lowered budget left too large can still be made smaller.
        if needed > max(budget, size_of_text(State(values=current).note()).ceiling):
            raise Invalid(
                f"The state would take up to {needed:,} tokens, and its budget is {budget:,}. "
                "Remove or shorten some of it.",
                code="state_over_budget",
            )
        append(
            session, Draft(state, cause=cause, run_id=cause.run_id if cause else None), actor=actor
        )


def update_state(
    session: Session, changes: JsonObject, *, actor: str, cause: Event | None = None
) -> None:
    """Set the given keys, removing those whose value is null."""
    with locked(session):
        merged = read_state(session)[0] | changes
        removed = {key for key, value in changes.items() if value is None}
        kept = {key: value for key, value in merged.items() if key not in removed}
        replace_state(session, kept, actor=actor, cause=cause)
