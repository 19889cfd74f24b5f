"""Keeps a context under its threshold: plan a cut, summarise what lies before it, record that."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from sessions_app.context.checkpoints import record_checkpoint
from sessions_app.context.cut import find_cut
from sessions_app.context.derive import derive_context, instructions_in
from sessions_app.context.fallback_summary import make_fallback_summary
from sessions_app.context.model_calls import Meter
from sessions_app.context.projection import Context
from sessions_app.context.summariser import (
    Summariser,
    SummaryPart,
    SummaryRejected,
    SummarySuperseded,
    previous_text,
)
from sessions_app.context.transcript import Line, identifiers, transcript
from sessions_app.context.window import covered_by, in_force, load_window
from sessions_app.llm.connections import request_room
from sessions_app.llm.spec import Connection
from sessions_app.log.append import locked
from sessions_app.log.event import Event
from sessions_app.log.payloads import Summary
from sessions_app.log.read import get_event, read_events
from sessions_app.log.token_count import estimate
from sessions_app.log.tombstones import is_redacted_since
from sessions_app.models import Session
from sessions_app.warnings import warn


def compact(session: Session, connect: Callable[[], Connection], meter: Meter) -> None:
    """Write summaries until none is needed."""
    while (through := find_cut(context := derive_context(session))) is not None:
        with suppress(SummarySuperseded):
            _summarise(Summariser(session, connect(), meter, context.at), context, through)


def _summarise(summariser: Summariser, context: Context, through: int) -> None:
    session = summariser.session
    summary = _plan(session, context, through)
    cap = context.limits.max_tokens
    room = min(cap, request_room(summariser.connection.spec) or cap)
    source = SummaryPart(
        after=covered_by(context.checkpoint),
        through=through,
        room=int(room / context.ratio * 0.95),
        limits=context.limits,
        checkpoint=summary.previous,
    )
    text = summariser.summarise(source)
    if estimate(text) >= (summary.tokens_before or 0):
        raise SummaryRejected("The summary was no smaller than its source.")
    _record(session, context, summary.model_copy(update={"text": text, "method": "model"}))


def _record(session: Session, context: Context, summary: Summary) -> Event | None:
    """Log a summary, unless something was redacted meanwhile. It is then written afresh."""
    with locked(session):
        is_stale = is_redacted_since(session, context.at)
        return None if is_stale else record_checkpoint(session, summary)


def write_fallback_summary(session: Session, context: Context, through: int, because: str) -> None:
    """Log a summary made without a model, to keep the context under its cap, and warn of it."""
    summary = _plan(session, context, through)
    limits = context.limits
    room = min(limits.summary_tokens, limits.max_tokens // 10, (summary.tokens_before or 0) // 2)
    previous = previous_text(session, summary.previous)
    text = make_fallback_summary(previous, _source(session, context, through), room)
    with locked(session):
        fallback = summary.model_copy(update={"text": text, "method": "digest"})
        if _record(session, context, fallback):
            warn(
                session,
                "digest",
                "The context was full and no summary could be had, so older events were replaced "
                f"by a digest made without a model. {because}",
            )


def dropped_identifiers(session: Session, event: Event) -> list[str]:
    """The ids, hosts and paths that a summary's source named and the summary does not."""
    summary = original = event.as_a(Summary)
    while original.method == "correction" and original.previous:
        original = get_event(session, original.previous).as_a(Summary)
    limits = instructions_in(in_force(load_window(session, event.seq).slotted)).limits
    events = read_events(session, (summary.first or 1) - 1, covered_by(event))

    named = dict.fromkeys(identifiers(previous_text(session, original.previous)))
    for line in transcript(events, limits):
        named |= dict.fromkeys(identifiers(line.text.partition("] ")[2]))
    kept = {word.lower() for word in identifiers(summary.text)}
    return [word for word in named if word.lower() not in kept]


def _source(session: Session, context: Context, through: int) -> Iterator[Line]:
    events = read_events(session, covered_by(context.checkpoint), through)
    return transcript(events, context.limits)


def _plan(session: Session, context: Context, through: int) -> Summary:
    """The summary to be written, but for its words."""
    checkpoint = context.checkpoint
    replaced = sum(line.tokens for line in _source(session, context, through))
    return Summary(
        text="",
        first=covered_by(checkpoint) + 1,
        through=through,
        previous=checkpoint.seq if checkpoint else None,
        tokens_before=replaced + (checkpoint.tokens if checkpoint else 0),
    )
