"""Quotes memories for a model within a budget, and keeps track of who has been shown which."""

from collections.abc import Iterable

from django.utils import timezone

from memory_app.events import Quoted
from memory_app.models import Memory, Sighting
from memory_app.scopes import scopes_of
from sessions_app.context.size import size_of_text
from sessions_app.log.event import Event
from sessions_app.log.token_count import clip_tokens
from sessions_app.models import Session

HEADING_TOKENS = 25
LABEL_TOKENS = 30
MIN_TEXT_TOKENS = 15
ECHOES_CHECKED = 200


def quote(memory: Memory, tokens: int, text: str | None = None) -> Quoted:
    return Quoted(
        id=memory.pk,
        scope=memory.scope.name,
        date=f"{memory.valid_from or memory.created_at:%Y-%m-%d}",
        text=clip_tokens(memory.text if text is None else text, tokens, " […] "),
    )


def fit(memories: Iterable[Memory], tokens: int) -> list[tuple[Memory, Quoted]]:
    """Quote the memories that fit in `tokens`, in order. Only one larger than all of it is cut."""
    room, fitted = tokens - HEADING_TOKENS, []
    longest = room - LABEL_TOKENS
    if longest < MIN_TEXT_TOKENS:
        return []
    for memory in memories:
        quoted = quote(memory, longest)
        if (needed := tokens_of(quoted)) <= room:
            room -= needed
            fitted.append((memory, quoted))
    return fitted


def tokens_of(quoted: Quoted) -> int:
    return size_of_text(quoted.line).ceiling + 1


def note_sightings(
    session: Session, event: Event, memories: Iterable[Memory], *, pinned: bool = False
) -> None:
    """Record that `event` showed these memories. Call it in the transaction that logs the event."""
    Sighting.objects.bulk_create(
        Sighting(memory=memory, session=session, seq=event.seq, text=memory.text, pinned=pinned)
        for memory in memories
    )


def copy_sightings(fork: Session) -> None:
    """Copy the source's sightings to a fork, with only the withdrawals that the fork copied."""
    assert fork.forked_at is not None
    rows = list(Sighting.objects.filter(session=fork.forked_from, seq__lte=fork.forked_at))
    for row in rows:
        row.pk, row.session = None, fork
        if row.withdrawn_at and row.withdrawn_at > fork.forked_at:
            row.withdrawn_at = None
        row.erased_at = row.erased_at and min(row.erased_at, fork.forked_at)
    Sighting.objects.bulk_create(rows)


def texts_seen(session: Session) -> list[str]:
    seen = Sighting.objects.filter(session=session).order_by("-pk")
    return list(seen.values_list("text", flat=True)[:ECHOES_CHECKED])


def last_seen(session: Session, count: int) -> list[Memory]:
    within_reach = Memory.objects.filter(scope__name__in=scopes_of(session))
    seen = within_reach.holding(timezone.now()).filter(sightings__session=session)
    return list(seen.select_related("scope").order_by("-sightings__seq")[:count])
