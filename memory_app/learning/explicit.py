"""Memories that are asked for outright: by an agent's `remember`, or by an operator's click."""

from collections.abc import Collection
from itertools import islice

from memory_app import store
from memory_app.content import MAX_CHARS, Content, fingerprint, storable_text, substance
from memory_app.events import MemoriesWritten, Outcome
from memory_app.learning.authorship import PEOPLE, has_read_outside_text, vouches
from memory_app.learning.consolidation import Consolidator, Proposal, outcome_of
from memory_app.learning.review import Review
from memory_app.models import Memory, Status
from memory_app.placement.quoting import note_sightings, texts_seen
from memory_app.scopes import SHARED, own_scope
from sessions_app.context.derive import derive_context
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft, Event
from sessions_app.log.read import read_backwards
from sessions_app.log.token_count import clip
from sessions_app.models import Session

MESSAGES = (*PEOPLE, "ASSISTANT_MSG")
RECENT_MESSAGES = 20


def remember_for_agent(
    session: Session,
    call: Event,
    text: str,
    *,
    shared: bool,
    replaces: int | None,
    reviews: Collection[Review],
) -> Outcome:
    """Store what an agent's `remember` call asks for, under the same rules as extraction.

    Its source is the message that best supports it.
    """
    if session.forked_from_id:
        raise Conflict(
            "This session is a fork, so it cannot change long-term memory.", code="session_is_fork"
        )
    content = Content.checked(text=text.strip(), scope=SHARED if shared else own_scope(session))
    claim = substance(content.text)

    def support(event: Event) -> int:
        return len(claim & substance(event.payload["text"]))

    recent = read_backwards(session, call.seq, page_size=RECENT_MESSAGES, event_type__in=PEOPLE)
    spoken = islice(recent, RECENT_MESSAGES)
    best = max((event for event in spoken if vouches(session, event)), key=support, default=None)
    sources = [best, call] if best and support(best) else [call]

    consolidator = Consolidator(session, reviews, texts_seen(session), _outside(session))
    with locked(session):
        outcome = consolidator.settle(
            Proposal(content, sources, "replaces" if replaces else None, replaces)
        )
        if outcome.id and outcome.result != "proposed":
            # The call stays in the context, so the session must hear if the memory is withdrawn.
            note_sightings(session, call, [store.find_memory(outcome.id)])
        written = Draft(MemoriesWritten(outcomes=(outcome,)), cause=call, run_id=call.run_id)
        append(session, written, actor=consolidator.actor)
    return outcome


def remember_message(session: Session, event: Event, *, actor: str) -> Memory:
    """Store a message as a memory, once. It is active, since the click is the review."""
    if event.event_type not in MESSAGES:
        raise Invalid(f"Event {event.seq} is not a message.", code="not_a_message")
    if event.redacted:
        raise Conflict(
            f"Event {event.seq} was redacted, so there is nothing to remember.",
            code="event_redacted",
        )
    text = clip(storable_text(event.payload["text"].strip()), MAX_CHARS - 100, " […] ")
    content = Content.checked(text=text, scope=own_scope(session))
    with locked(session), store.writing():
        same = Memory.objects.filter(
            scope__name=content.scope, fingerprint=fingerprint(content.text), status=Status.ACTIVE
        ).first()
        memory = same or store.add([store.New(content)], actor=actor)[0]
        if not memory.sources.filter(session=session, seq=event.seq).exists():
            store.cite(memory, session, [event])
            outcome = outcome_of("confirmed" if same else "added", memory)
            append(session, Draft(MemoriesWritten(outcomes=(outcome,)), cause=event), actor=actor)
    return memory


def _outside(session: Session) -> frozenset[str] | None:
    """The terms in the context that neither a person nor the model itself put there."""
    if not has_read_outside_text(session):
        return None
    texts = (
        entry.message.text
        for entry in derive_context(session).entries
        if entry.event and entry.message.role != "assistant" and not vouches(session, entry.event)
    )
    return substance("\n".join(texts))
