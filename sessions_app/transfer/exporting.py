"""Exports sessions in one of the formats, a piece at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from django.db.models import QuerySet

from sessions_app.access.event_types import context_types
from sessions_app.access.policy import Principal
from sessions_app.archiving.prefetch import require_archive
from sessions_app.errors import Invalid
from sessions_app.log.audit import audit_export, audit_log
from sessions_app.models import AUDIT_LOG, Role, Session
from sessions_app.review.listing import Filters, matching
from sessions_app.transfer import chained_events, fine_tuning, markdown

FormatName = Literal["events", "openai", "markdown"]
PIECE_CHARS = 1 << 18


@dataclass(frozen=True)
class Format:
    write: Callable[[Principal, Session], Iterator[str]]
    suffix: str
    media_type: str


FORMATS: dict[str, Format] = {
    "events": Format(chained_events.write, ".events.jsonl", "application/jsonl"),
    "openai": Format(fine_tuning.write, ".openai.jsonl", "application/jsonl"),
    "markdown": Format(markdown.write, ".md", "text/markdown"),
}


def export(
    principal: Principal,
    names: Sequence[str],
    format: str,
    *,
    rated_up: bool = False,
    filters: Filters | None = None,
) -> Iterator[bytes]:
    """Export the named sessions, or all that pass the filters, oldest first.

    Any refusal comes before the first piece.
    """
    if format not in FORMATS:
        raise Invalid(f"The format must be one of {', '.join(FORMATS)}.")
    if rated_up and format != "openai":
        raise Invalid("Only the openai format can keep just the runs that are rated up.")
    write = fine_tuning.write_good_runs if rated_up else FORMATS[format].write
    if format == "openai":
        # A model would learn from the placeholders.
        needed = (*context_types(), *(["RUN_RATED"] if rated_up else []))
        principal.require_reading("The openai format", *needed)
    named = [_named(principal, name) for name in dict.fromkeys(names)]
    chosen, subject = principal.sessions(), "all sessions"
    if filters and filters.given:
        if named:
            raise Invalid("Name the sessions or filter them, not both.")
        chosen = chosen.filter(pk__in=matching(principal, filters).values("pk"))
        subject = f"sessions chosen by {', '.join(filters.given)}"
    require_archive(named or chosen)

    subject = ", ".join(session.name for session in named) or subject
    audit_export(principal.actor, "export.sessions", subject, format=format, rated_up=rated_up)
    sessions = named or map(principal.shown, _in_order(chosen))
    return in_pieces(text for session in sessions for text in write(principal, session))


def _named(principal: Principal, name: str) -> Session:
    if name != AUDIT_LOG:
        return principal.session(name)
    principal.require(Role.ADMIN)
    principal.require_agent("")
    return audit_log()


def _in_order(sessions: QuerySet[Session]) -> Iterator[Session]:
    after = 0
    while page := list(sessions.filter(pk__gt=after).order_by("pk")[:100]):
        yield from page
        after = page[-1].pk


def in_pieces(texts: Iterator[str]) -> Iterator[bytes]:
    gathered: list[str] = []
    size = 0
    for text in texts:
        gathered.append(text)
        size += len(text)
        if size >= PIECE_CHARS:
            yield "".join(gathered).encode()
            gathered, size = [], 0
    if gathered:
        yield "".join(gathered).encode()
