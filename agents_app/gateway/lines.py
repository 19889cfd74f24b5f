"""Finds the earlier request that a new one builds on, and which line of its session it is in.

A session has one main line, which gets the operator's feedback. Beside it there may be *asides*:
sub-agents, parallel branches and side calls. In doubt a request is on the main line, since a
needless row in the thread does less harm than feedback that never arrives.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agents_app.gateway.alignment import align
from agents_app.gateway.events import Aside, GatewayReply, MessageRef
from agents_app.gateway.matching import HistoryHashes, related_requests
from agents_app.gateway.request import ClientRequest, fingerprint
from agents_app.gateway.request_cache import cached_request_at, latest_request
from agents_app.gateway.request_log import LoggedRequest, archived_among
from agents_app.gateway.shapes import steady_part
from agents_app.models import HeldRequest
from sessions_app.log.event import Event, new_id
from sessions_app.log.files import blobs
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import events_at, read_events, rows_of
from sessions_app.masking.mask import mask_text
from sessions_app.models import Session
from sessions_app.work.leases import leased

LONGEST_CALL_NANOSECONDS = 600 * 10**9
"""An older request that has no outcome was lost in a crash."""


@dataclass(frozen=True)
class BaseRequest:
    """The earlier request that a new one is compared with, and the new one's line."""

    layout: LoggedRequest | None = None
    messages: list[MessageRef] = field(default_factory=list)
    """Those that it held, and then its reply."""
    repeats: dict[int, int] = field(default_factory=dict)
    """From a position in the new history to the same message's in `messages`."""
    line: str = ""
    aside: Aside | None = None

    @property
    def is_in_its_line(self) -> bool:
        return self.layout is not None and self.layout.record.line == self.line

    @property
    def is_followed(self) -> bool:
        """Whether the new history has this request's last message, or its reply."""
        asked = self.layout.messages if self.layout else []
        last = next((n for n in reversed(range(len(asked))) if not asked[n].is_note), 0)
        return max(self.repeats.values(), default=-1) >= last


def replies_to(session: Session, request: Event) -> list[MessageRef]:
    """Return the replies to a request: several, if the client sent it again."""
    return [exchange[-1] for exchange in _exchanges_after(session, request)]


def find_base_request(
    session: Session, gists: Sequence[str], related: set[int], line: str = ""
) -> BaseRequest:
    """Return the request that shares most, of the line's latest and the related ones."""
    latest = latest_request(session, line)
    older = related - {latest.event.seq} if latest else related
    earlier = (cached_request_at(session, seq) for seq in sorted(older, reverse=True))
    found = [compared_with(session, each, gists) for each in filter(None, (latest, *earlier))]
    best = max(found, key=lambda base: len(base.repeats), default=BaseRequest())
    if best.layout is latest and not line:
        return best  # Archiving leaves its messages alone.
    archived = archived_among(session, best.messages)
    at_hand = {new: old for new, old in best.repeats.items() if old not in archived}
    return replace(best, repeats=at_hand)


def compared_with(session: Session, layout: LoggedRequest, gists: Sequence[str]) -> BaseRequest:
    exchanges = _exchanges_after(session, layout.event)
    taken = [exchange for exchange in exchanges if exchange[-1].gist in gists] or exchanges
    messages = layout.messages + (taken[-1] if taken else [])
    record = layout.record
    return BaseRequest(layout, messages, align(messages, gists), record.line, record.aside)


def place_request(session: Session, request: ClientRequest, hashes: HistoryHashes) -> BaseRequest:
    """Call this under the session's lock."""
    related = related_requests(session, hashes)
    if request.caller.sub_agent:
        line = fingerprint(request.caller.sub_agent)
        base = find_base_request(session, hashes.gists, related, line)
        return replace(base, line=line, aside="sub-agent")

    base = find_base_request(session, hashes.gists, related)
    is_toolless_coder = bool(request.caller.own_session) and not request.tools
    if base.is_followed:
        if base.aside and _takes_over(session, request):
            return replace(base, line="", aside=None)
        if is_toolless_coder and base.layout and base.layout.has_tools:
            return replace(base, line=new_id(), aside="side call")
        return base

    main = base.layout if base.layout and not base.line else latest_request(session)
    shared = [old for new, old in base.repeats.items() if new >= request.preamble]
    if is_toolless_coder:
        return _forked(base, shared, "side call")
    if main and (aside := _aside(session, request, main, shares_messages=bool(shared))):
        return _forked(base, shared, aside)
    if base.line:
        return compared_with(session, main, hashes.gists) if main else BaseRequest()
    return base


def _forked(base: BaseRequest, shared: list[int], aside: Aside) -> BaseRequest:
    """Begin a line. Only a branch has the notes that follow the last message it shares."""
    if not shared:
        return BaseRequest(base.layout, line=new_id(), aside=aside)
    messages = base.messages if aside == "branch" else base.messages[: max(shared) + 1]
    return replace(base, messages=messages, line=new_id(), aside=aside)


def place_continuation(
    session: Session, request: ClientRequest, hashes: HistoryHashes
) -> tuple[BaseRequest, ClientRequest]:
    """Place a request that holds only what is new, and names the reply that it goes on from."""
    history = request.protocol.history
    attempt = hashes.attempts().filter(session=session).order_by("-pk").first()
    answered = hashes.named(request.continues).filter(session=session).first()
    if attempt and answered and answered.pk > attempt.pk:
        attempt = None  # A `conversation` has moved on, and is being told the same again.
    known = attempt or answered
    layout = cached_request_at(session, known.request_seq) if known else None
    if layout is None:
        return BaseRequest(latest_request(session)), request
    base = BaseRequest(layout, line=layout.record.line, aside=layout.record.aside)
    reply_id = history.continues(layout.parameters)
    if attempt:
        base = compared_with(session, layout, hashes.gists)
    elif (sent := _sent_instead(session, layout.event)) is None:
        return base, request
    elif sent.known_as:
        reply_id = sent.known_as
    else:
        base = replace(base, messages=list(map(_unseen, _lacking_at_provider(layout, sent))))
    return base, replace(request, parameters=history.continuing(request.parameters, reply_id))


def _lacking_at_provider(request: LoggedRequest, sent: GatewayReply) -> list[MessageRef]:
    """Return what the provider has not kept of a request that no model's reply ended."""
    was_denied = len(sent.messages) > 1
    if was_denied and request.protocol.history.keeps_every_reply(request.parameters):
        return list(sent.messages[1:])
    said = [ref for ref in request.messages if "instructions" not in (ref.shape or ())]
    return [*said, *sent.messages]


def _unseen(ref: MessageRef) -> MessageRef:
    unseen = MessageRef(first=ref.first, last=ref.last, shape=ref.shape, unseen=True)
    return ref if ref.is_note else unseen


def _outcomes(session: Session, request: Event) -> list[Event]:
    types = ("MODEL_CALL", GatewayReply.event_type)
    where: dict[str, Any] = {"event_type__in": types, "caused_by": request.event_id}
    if not isinstance(request, ArchivedEvent):  # Or the whole conversation was archived.
        where["archived"] = False
    return list(read_events(session, request.seq, **where))


def _sent_instead(session: Session, request: Event) -> GatewayReply | None:
    bodies = (event.body for event in reversed(_outcomes(session, request)))
    return next((body for body in bodies if isinstance(body, GatewayReply)), None)


def _exchanges_after(session: Session, request: Event) -> list[list[MessageRef]]:
    """Return the messages that followed the request, for each time that it was answered."""
    exchanges = []
    for event in _outcomes(session, request):
        if isinstance(event.body, GatewayReply):
            exchanges.append(list(event.body.messages))
        elif isinstance(event.body, ModelCall) and "reply" in event.body.inputs:
            exchanges.append([MessageRef(**event.body.inputs["reply"])])
    return exchanges


def _aside(
    session: Session, request: ClientRequest, main: LoggedRequest, *, shares_messages: bool
) -> Aside | None:
    """Say what a request is that does not follow the main line, unless it takes that over."""
    if shares_messages or _has_same_prompt(session, request, main):
        return "branch" if _is_under_way(session, main) else None
    if request.tools:
        is_busy = _is_under_way(session, main) or _awaits_results(session, main)
        return "sub-agent" if main.has_tools and is_busy else None
    is_a_conversation = main.record.base is not None or len(main.messages) > 2
    return (
        "side call" if main.has_tools or is_a_conversation or _is_under_way(session, main) else None
    )


def _takes_over(session: Session, request: ClientRequest) -> bool:
    """Tell whether an aside has become the conversation, as it has once the user goes on there."""
    main = latest_request(session)
    if main is None:
        return len(request.messages) > request.preamble + 1
    outcomes = _outcomes(session, main.event)
    if outcomes and outcomes[-1].payload.get("error"):
        return bool(request.tools)
    roles = [message.role for message in request.messages[: request.last_input + 1]]
    is_a_new_turn = roles[-2:] == ["assistant", "user"]
    return is_a_new_turn and not (_is_under_way(session, main) or _awaits_results(session, main))


def _has_same_prompt(session: Session, request: ClientRequest, main: LoggedRequest) -> bool:
    first = [ref.first for ref in main.messages[:1]]
    prompts = [e for e in events_at(session, first) if e.slot == "instructions"]
    logged = blobs.whole(prompts[0]).payload["text"] if prompts else ""
    return steady_part(logged) == steady_part(mask_text(request.instructions))


def _is_under_way(session: Session, request: LoggedRequest) -> bool:
    held = HeldRequest.objects.filter(session=session, request_seq=request.event.seq)
    if held.exists():
        return leased(held).exists()
    is_recent = time.time_ns() - request.event.timestamp < LONGEST_CALL_NANOSECONDS
    return is_recent and not _outcomes(session, request.event)


def _awaits_results(session: Session, request: LoggedRequest) -> bool:
    seqs = [seq for reply in replies_to(session, request.event)[-1:] for seq in reply.seqs]
    return rows_of(session).filter(seq__in=seqs, event_type="TOOL_CALL").exists()
