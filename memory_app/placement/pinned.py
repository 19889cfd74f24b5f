"""Keeps a session's block of pinned memories up to date, and within its budget."""

from collections.abc import Callable
from datetime import datetime

from django.db.models import QuerySet, prefetch_related_objects
from django.utils import timezone

from memory_app.events import PINNED, MemoriesPinned
from memory_app.models import Memory, Sighting
from memory_app.placement.quoting import fit, note_sightings
from memory_app.scopes import scopes_of
from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.context.size import size_of_frame, size_of_text
from sessions_app.db.prepared import prepared
from sessions_app.log.append import locked
from sessions_app.log.event import Event
from sessions_app.log.packing import stored_form
from sessions_app.log.registry import Payload
from sessions_app.models import Session

Log = Callable[[Payload], list[Event]]
MAX_CONSIDERED = 500


def budget(wanted: int, slots: dict[str, Event]) -> int:
    """The tokens that memories may take: `wanted`, but at most a fifth of the room for history."""
    instructions = instructions_in(slots)
    limits = instructions.limits
    notes = (event.body.note() for slot, event in slots.items() if event.body and slot != PINNED)
    fixed = size_of_frame(instructions) + size_of_text("\n".join(filter(None, notes)))
    return max(0, min(wanted, (limits.max_tokens - limits.summary_tokens - fixed.ceiling) // 5))


def refresh_pinned(session: Session, tokens: int, log: Log, *, has_cap: bool = True) -> None:
    """`has_cap` is false where a client builds the context, whose room the console cannot know."""
    pinned = _pinned(scopes_of(session), timezone.now()) if tokens else []
    if not pinned and not _a_pinned_sighting(session.pk):
        return

    prefetch_related_objects(pinned, "scope")
    slots = now_in_force(session)
    fitted = fit(pinned, budget(tokens, slots) if has_cap else tokens)
    wanted = MemoriesPinned(
        memories=tuple(quoted for _, quoted in fitted), left_out=len(pinned) - len(fitted)
    )
    if _differs(session, slots.get(PINNED), wanted):
        with locked(session):
            [event] = log(wanted)
            note_sightings(session, event, (memory for memory, _ in fitted), pinned=True)


@prepared
def _pinned(scopes: list[str], now: datetime) -> QuerySet[Memory]:
    rows = Memory.objects.holding(now).filter(pinned=True, scope__name__in=scopes)
    return rows.order_by("-importance", "pk")[:MAX_CONSIDERED]


@prepared
def _a_pinned_sighting(session_id: int) -> QuerySet[Sighting]:
    return Sighting.objects.filter(session_id=session_id, pinned=True)[:1]


def _differs(session: Session, block: Event | None, wanted: MemoriesPinned) -> bool:
    if block is None:
        return bool(wanted.memories)
    # A memory that was withdrawn and then restored must be stated again.
    contradicted = Sighting.objects.filter(session=session, seq=block.seq).exclude(
        withdrawn_at=None
    )
    return block.payload["memories"] != stored_form(wanted).get("memories") or contradicted.exists()
