"""Which events an export holds. All of them pass through `Principal.visible`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from django.db.models import Max, Min

from sessions_app.access.policy import Principal
from sessions_app.actions.ratings import RunRated, ratings_in
from sessions_app.context.window import in_force, load_window
from sessions_app.errors import Invalid
from sessions_app.llm.protocols.chat_completions.parse import tools_of
from sessions_app.log.event import Event
from sessions_app.log.forwarded import GATEWAY_REQUEST
from sessions_app.log.payloads import RunEnded
from sessions_app.log.read import PAGE, read_backwards, read_events, rows_of
from sessions_app.messages import ToolSpec
from sessions_app.models import Session

TOOLS_REACH = 5_000
_ANSWERING = ("ASSISTANT_MSG", "TOOL_CALL", "TOOL_RESULT", "RUN_ENDED")


def whole_log(principal: Principal, session: Session) -> Iterator[Event]:
    return _visible(principal, session, read_events(session, through=session.last_seq))


def good_runs(principal: Principal, session: Session) -> Iterator[Iterator[Event]]:
    """Yield each run that is rated up: what was in force, what woke it, and all that it did."""
    good = [run_id for run_id, rating in ratings_in(session).items() if rating == "up"]
    for first, last, run_id in sorted((*_span(session, run_id), run_id) for run_id in good):
        start = _start_of_input(session, first)
        events = chain(
            in_force(load_window(session, start).slotted).values(),
            islice(filter(offered_tools, _requests_before(session, start)), 1),
            read_events(session, start, first - 1),
            (e for e in read_events(session, first - 1, last) if e.run_id in (None, run_id)),
        )
        yield _visible(principal, session, events)


def offered_tools(event: Event) -> tuple[ToolSpec, ...]:
    """The tools that a gateway request logs, as it does when an external agent's have changed."""
    match event.event_type == GATEWAY_REQUEST and event.payload:
        case {"parameters": {"put": dict(parameters)}}:
            with suppress(Invalid):
                return tools_of(parameters)
    return ()


def _requests_before(session: Session, seq: int) -> Iterator[Event]:
    return read_backwards(session, seq, seq - TOOLS_REACH, event_type=GATEWAY_REQUEST)


def _span(session: Session, run_id: str) -> tuple[int, int]:
    rows = rows_of(session).filter(run_id=run_id).exclude(event_type=RunRated.event_type)
    # Grouped by run, since SQLite would otherwise walk the session instead of the runs' index.
    spans = rows.values("run_id").annotate(first=Min("seq"), last=Max("seq"))
    return next(iter(spans.values_list("first", "last")), (0, 0))


def _start_of_input(session: Session, first: int) -> int:
    """The last reply before the run that begins at `first`. A run that failed answered nothing."""
    failed = set()
    for event in read_backwards(session, first - 1, page_size=16, event_type__in=_ANSWERING):
        if isinstance(ending := event.body, RunEnded):
            if ending.status == "failed":
                failed.add(event.run_id)
        elif event.run_id not in failed:
            return event.seq
    return 0


def _visible(principal: Principal, session: Session, events: Iterable[Event]) -> Iterator[Event]:
    remaining = iter(events)
    while page := list(islice(remaining, PAGE)):
        yield from principal.visible(session, page)
