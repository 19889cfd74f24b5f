"""Gives an external agent its long-term memory, as notes among its client's messages.

Memories are searched before the session is locked, and logged after the request has found its line.
"""

import asyncio
import time
from itertools import takewhile
from typing import NamedTuple

from django.utils import timezone

from agents_app.access import require_user
from agents_app.definition.agent import AgentDefinition
from agents_app.gateway.client import in_thread
from agents_app.gateway.history import HistoryWriter
from agents_app.gateway.notes import notes_for
from agents_app.gateway.request import SYSTEM_ROLES, ClientRequest
from agents_app.gateway.request_log import REBUILDER, request_at
from agents_app.models import Agent
from memory_app.learning.authorship import without_injected
from memory_app.learning.hurrying import OPENING_WAIT, hurry_extraction, is_extracting
from memory_app.models import Memory, Sighting
from memory_app.placement.pinned import refresh_pinned
from memory_app.placement.recall import Relevant, find_relevant, log_recall
from memory_app.placement.withdrawals import announce_withdrawals
from memory_app.retrieval.search import stocked_scopes
from memory_app.scopes import checked_scope, scopes_of
from sessions_app.access.policy import Principal
from sessions_app.log.append import append
from sessions_app.log.event import Draft, Event
from sessions_app.log.payloads import ModelCall
from sessions_app.log.registry import Payload
from sessions_app.masking.mask import mask_text
from sessions_app.models import Session
from sessions_app.values import well_formed

EMBEDDING_SECONDS = 0.5
"""The longest that a request waits for the embedder, before it is searched by words alone."""
CUE_CHARS = 50_000


class Opening(NamedTuple):
    """A request that has been read, and not yet admitted."""

    principal: Principal
    agent: Agent
    request: ClientRequest

    def awaits_extraction(self) -> bool:
        """Hurry the user's last conversations if this begins another, and tell if any is unread."""
        request = self.request
        if not (self.agent.definition.memory and request.user) or request.continues:
            return False
        if any(message.role == "assistant" for message in request.messages):
            return False
        _require_scope(*self)
        hurry_extraction(request.user, apart_from=request.session_name)
        return is_extracting(request.user)


async def extraction_for(user: str) -> None:
    deadline = time.monotonic() + OPENING_WAIT.total_seconds()
    while time.monotonic() < deadline and await in_thread(is_extracting, user):
        await asyncio.sleep(0.1)


def find_memories(principal: Principal, agent: Agent, request: ClientRequest) -> Relevant | None:
    """Search for what the request's new input calls for. None if there is nothing to search."""
    if not agent.definition.memory:
        return None
    _require_scope(principal, agent, request)
    scopes = scopes_of(Session(agent=agent.name, user=request.user))
    if request.caller.sub_agent or not stocked_scopes(scopes):
        return None
    new = takewhile(lambda message: message.role != "assistant", reversed(request.messages))
    texts = (p.content() for m in new if m.role not in SYSTEM_ROLES for p in reversed(m.payloads))
    cues = (without_injected(well_formed(text[-CUE_CHARS:])) for text in texts)
    masked = [mask_text(cue) for cue in cues if cue]
    return find_relevant(masked, scopes, time.monotonic() + EMBEDDING_SECONDS)


def log_memories(
    definition: AgentDefinition, relevant: Relevant | None, writer: HistoryWriter
) -> None:
    """Log withdrawals, pinned memories and recalls, which the writer then places as notes."""
    session, request, run_id = writer.session, writer.request, writer.run_id
    if writer.base.aside == "side call":
        return

    def log(payload: Payload) -> list[Event]:
        return append(session, Draft(payload, run_id=run_id, correlation_id=run_id))

    tokens = definition.memory_tokens if definition.memory else 0
    announce_withdrawals(session)
    refresh_pinned(session, tokens, log, has_cap=False)
    if relevant is None or writer.base.aside:
        return

    shown = Sighting.objects.filter(session=session, withdrawn_at=None, erased_at=None)
    if not request.continues:  # Otherwise the provider has kept every earlier note.
        notes = notes_for(session, request, writer.base).values()
        shown = shown.filter(seq__in=[note.first for run in notes for note in run])
    known = set(shown.values_list("memory", flat=True))
    # One may have been retracted or erased since the search, which took no lock.
    now = Memory.objects.holding(timezone.now()).filter(pk__in=[m.pk for m in relevant.memories])
    unchanged = set(now.values_list("pk", "updated_at"))
    memories = [each for each in relevant.memories if (each.pk, each.updated_at) in unchanged]
    still = Relevant(memories, relevant.words_only)
    log_recall(session, still, known, tokens, log, is_opening=bool(session.user))


def request_lacked(*, session: Session, call: Event, seq: int) -> bool:
    """Tell whether a forwarded request went without a note, as a side call's does."""
    inputs = call.as_a(ModelCall).inputs
    layout = (
        request_at(session, inputs["request"]) if inputs.get("rebuilder") == REBUILDER else None
    )
    if layout is None:
        return False
    if layout.protocol.history.continues(layout.parameters) and not layout.record.aside:
        return False
    return all(ref.first != seq for ref in layout.messages)


def _require_scope(principal: Principal, agent: Agent, request: ClientRequest) -> None:
    if request.user:
        require_user(principal, agent, request.user)
        checked_scope(f"user:{request.user}")
