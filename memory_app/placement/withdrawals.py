"""Tells a session when a memory that it was shown is no longer valid."""

from datetime import datetime
from itertools import groupby

from django.db.models import F, Q, QuerySet, prefetch_related_objects
from django.utils import timezone

from memory_app import store
from memory_app.content import substance
from memory_app.events import MemoryWithdrawn, Reason
from memory_app.models import Memory, Sighting, Status
from memory_app.placement.quoting import note_sightings, quote
from memory_app.scopes import scopes_of
from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.context.window import covered_by, latest_checkpoint
from sessions_app.db.prepared import prepared
from sessions_app.log.append import append, locked
from sessions_app.log.event import Event
from sessions_app.log.payloads import CHECKPOINT, Summary
from sessions_app.log.read import head_seq, read_backwards, read_events
from sessions_app.models import Job, Session
from sessions_app.work import jobs

QUOTE_TOKENS = 300
LIVES_ON = 0.5
"""A summary that has this share of a memory's words is taken to repeat it."""
REPEATS_SHARE = 8
"""Notices are repeated only up to this part of the cap, or they would call for the next summary."""


def announce_withdrawals(session: Session) -> None:
    if not _to_tell(session):
        return
    with locked(session):
        cap = instructions_in(now_in_force(session)).limits.max_tokens
        room_for_repeats = cap // REPEATS_SHARE - _tokens_in_notices(session)
        for _, group in groupby(_to_tell(session), key=lambda sighting: sighting.memory_id):
            sightings = list(group)
            is_repeat = all(sighting.withdrawn_at for sighting in sightings)
            if room_for_repeats > 0 or not is_repeat:
                room_for_repeats -= _tell(session, sightings, min(QUOTE_TOKENS, cap // 16)).tokens


def _tokens_in_notices(session: Session) -> int:
    covered = covered_by(latest_checkpoint(session, session.last_seq))
    notices = read_events(session, covered, event_type=MemoryWithdrawn.event_type)
    return sum(event.tokens for event in notices)


@jobs.handler(store.TELL_HOLDERS)
def _announce_to_sessions(job: Job) -> None:
    """Announce a changed memory to the sessions that saw it. A step also checks for itself."""
    unannounced = Sighting.objects.filter(memory_id=int(job.subject), withdrawn_at=None)
    for session_id in list(unannounced.values_list("session_id", flat=True).distinct()):
        announce_withdrawals(Session.objects.get(pk=session_id))


def _to_tell(session: Session) -> list[Sighting]:
    """List the outdated sightings that need a notice.

    They are those never announced, and those whose notice a summary dropped while keeping the
    claim.
    """
    outdated = _outdated(session.pk, scopes_of(session), timezone.now())
    if not outdated:
        return []
    head = head_seq(session)
    resets = read_backwards(session, head, page_size=1, slot=CHECKPOINT, event_type="RESET")
    forgotten = covered_by(next(resets, None))
    checkpoint = latest_checkpoint(session, head)
    body = checkpoint.body if checkpoint else None
    summarised = substance(body.text) if isinstance(body, Summary) else frozenset()

    def needs_telling(sighting: Sighting) -> bool:
        if sighting.withdrawn_at is None:
            return sighting.seq > forgotten or sighting.pinned
        if sighting.withdrawn_at > covered_by(checkpoint):
            return False
        claim = substance(sighting.text)
        return len(claim & summarised) >= max(1, len(claim) * LIVES_ON)

    to_tell = list(filter(needs_telling, outdated))
    prefetch_related_objects(to_tell, "memory__scope")
    return to_tell


@prepared
def _outdated(session_id: int, scopes: list[str], now: datetime) -> QuerySet[Sighting]:
    differs = (
        ~Q(memory__status=Status.ACTIVE)
        | ~Q(memory__text=F("text"))
        | ~Q(memory__scope__name__in=scopes)
        | Q(memory__valid_until__lte=now)
        | Q(memory__valid_from__gt=now)
    )
    return Sighting.objects.filter(differs, session_id=session_id).order_by("memory_id", "seq")


def _tell(session: Session, sightings: list[Sighting], tokens: int) -> Event:
    memory, seen = sightings[-1].memory, sightings[-1].text
    reach = scopes_of(session)
    old = quote(memory, tokens, seen)
    if memory.scope.name not in reach:
        old = old.model_copy(update={"scope": "moved"})  # Its new scope may name another user.
    within_reach = Memory.objects.filter(scope__name__in=reach).holding(timezone.now())
    replacement = within_reach.filter(pk=memory.superseded_by_id or memory.pk).first()

    notice = MemoryWithdrawn(
        memory=old,
        reason=_reason(memory, reach, corrected=replacement == memory),
        replacement=quote(replacement, tokens) if replacement else None,
    )
    [event] = append(session, notice)
    told = Sighting.objects.filter(pk__in=[sighting.pk for sighting in sightings])
    told.update(withdrawn_at=event.seq)
    note_sightings(session, event, [replacement] if replacement else [])
    return event


def _reason(memory: Memory, reach: list[str], *, corrected: bool) -> Reason:
    if memory.status == Status.RETRACTED:
        return "retracted"
    if memory.superseded_by_id:
        return "superseded"
    if memory.scope.name not in reach:
        return "moved"
    return "corrected" if corrected else "expired"
