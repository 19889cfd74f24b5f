"""Logs the memories that a session's next step needs and does not have yet."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Relevant:
    """The memories that some input calls for, best first."""

    memories: Sequence[Memory] = ()
    words_only: bool = False


def find_relevant(
    cues: Sequence[str], scopes: list[str], deadline: float | None = None
) -> Relevant:
    """Search by the first few cues, which are texts of the new input. Hold no lock meanwhile."""
    clipped = (clip(cue, CUE_CHARS, "\n") for cue in cues[:MAX_CUES])
    searches = [search_memories(cue, scopes, HITS_PER_CUE, deadline=deadline) for cue in clipped]
    rankings = ([hit.memory for hit in found.hits if hit.relevant] for found in searches)
    relevant = [memory for memory in chain.from_iterable(zip_longest(*rankings)) if memory]
    return Relevant(relevant, any(not found.by_meaning for found in searches))


def recall_for_step(session: Session, context: Context, tokens: int, log: Log) -> None:
    """Search for the memories that the step's new input calls for, and log those that fit."""
    scopes = scopes_of(session)
    if not stocked_scopes(scopes):
        return
    relevant = find_relevant(_cues(context), scopes)
    is_opening = bool(session.user) and context.checkpoint is None
    if not (relevant.memories or is_opening):
        return
    slots = now_in_force(session)
    block = slots[PINNED].seq if PINNED in slots else 0
    in_context = _sightings(session.pk, covered_by(context.checkpoint), block)
    shown = {sighting.memory_id for sighting in in_context}
    log_recall(session, relevant, shown, budget(tokens, slots), log, is_opening=is_opening)


def log_recall(
    session: Session,
    relevant: Relevant,
    shown: Container[int],
    room: int,
    log: Log,
    *,
    is_opening: bool,
) -> None:
    """Log those of the memories that the model has not been `shown`, and that fit in `room`.

    The best are chosen before those already in the context are dropped, so a repeat adds none.
    """
    opening = _opening(session, room) if is_opening else []
    wanted = dict.fromkeys((*relevant.memories, *opening))
    if fitted := fit((memory for memory in wanted if memory.pk not in shown), room):
        quotes = tuple(quoted for _, quoted in fitted)
        with locked(session):
            [event] = log(MemoriesRecalled(memories=quotes, words_only=relevant.words_only))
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
    return cues


def _opening(session: Session, room: int) -> list[Memory]:
    """Pick the user's most important memories, for a conversation to open with.

    It is asked again at each step, since the user's last conversation may be extracted only now.
    """
    theirs = Memory.objects.filter(scope__name=own_scope(session)).holding(timezone.now())
    earlier = theirs.exclude(sources__session=session).select_related("scope")
    return [memory for memory, _ in fit(earlier.order_by("-importance", "-pk")[:OPENING], room)]
