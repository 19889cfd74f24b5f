"""Logs the memories that a session's next step needs and does not have yet."""

from itertools import chain, zip_longest

from django.db.models import Q, QuerySet
from django.utils import timezone

from memory_app.events import PINNED, MemoriesRecalled
from memory_app.models import Memory, Sighting
from memory_app.placement.pinned import Log, budget
from memory_app.placement.quoting import fit, note_sightings
from memory_app.retrieval.search import search_memories, stocked_scopes
from memory_app.scopes import own_scope, scopes_of
from sessions_app.context.derive import now_in_force
from sessions_app.context.projection import Context
from sessions_app.context.window import covered_by
from sessions_app.db.prepared import prepared
from sessions_app.log.append import locked
from sessions_app.log.payloads import Notice, ToolResult
from sessions_app.log.token_count import clip
from sessions_app.models import Session

MAX_CUES = 3
CUE_CHARS = 1_500
HITS_PER_CUE = 5
OPENING = 10
"""How many of its user's memories a new conversation opens with."""


def recall_for_step(session: Session, context: Context, tokens: int, log: Log) -> None:
    """Search for the memories that the step's new input calls for, and log those that fit.

    The best are chosen before those already in the context are dropped, so a repeat adds none.
    """
    scopes = scopes_of(session)
    if not stocked_scopes(scopes):
        return
    searches = [search_memories(cue, scopes, HITS_PER_CUE) for cue in _cues(context)]
    rankings = ([hit.memory for hit in found.hits if hit.relevant] for found in searches)
    relevant = [memory for memory in chain.from_iterable(zip_longest(*rankings)) if memory]
    is_opening = session.user and context.checkpoint is None
    if not (relevant or is_opening):
        return
    slots = now_in_force(session)
    room = budget(tokens, slots)
    opening = _opening(session, room) if is_opening else []

    block = slots[PINNED].seq if PINNED in slots else 0
    in_context = _sightings(session.pk, covered_by(context.checkpoint), block)
    shown_ids = {sighting.memory_id for sighting in in_context}
    wanted = (
        memory for memory in dict.fromkeys((*relevant, *opening)) if memory.pk not in shown_ids
    )
    if fitted := fit(wanted, room):
        recalled = MemoriesRecalled(
            memories=tuple(quoted for _, quoted in fitted),
            words_only=any(not found.by_meaning for found in searches),
        )
        with locked(session):
            [event] = log(recalled)
            note_sightings(session, event, (memory for memory, _ in fitted))


@prepared
def _sightings(session_id: int, covered: int, block: int) -> QuerySet[Sighting]:
    shown = Q(seq__gt=covered, pinned=False) | Q(seq=block)
    standing = Sighting.objects.filter(withdrawn_at=None, erased_at=None)
    return standing.filter(shown, session_id=session_id).only("memory")


def _cues(context: Context) -> list[str]:
    """List the texts to search by: the input since the last reply or recall, newest first."""
    cues: list[str] = []
    for entry in (entry for turn in reversed(context.turns) for entry in reversed(turn.entries)):
        body = entry.event.body if entry.event else None
        if entry.message.role == "assistant" or isinstance(body, MemoriesRecalled):
            break
        if body is None or body.section == "memories":
            continue
        if isinstance(body, Notice):
            # A run that nothing but the clock woke is about its instructions.
            cues += [context.instructions.text] if body.kind == "wake" else []
        elif not (isinstance(body, ToolResult) and body.paged):
            cues.append(getattr(body, "selected", None) or body.content())
    return [clip(cue, CUE_CHARS, "\n") for cue in cues[:MAX_CUES]]


def _opening(session: Session, room: int) -> list[Memory]:
    """Pick the user's most important memories, for a conversation to open with.

    It is asked again at each step, since the user's last conversation may be extracted only now.
    """
    theirs = Memory.objects.filter(scope__name=own_scope(session)).holding(timezone.now())
    earlier = theirs.exclude(sources__session=session).select_related("scope")
    return [memory for memory, _ in fit(earlier.order_by("-importance", "-pk")[:OPENING], room)]
