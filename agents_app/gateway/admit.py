"""Decides whether a request may be forwarded, and logs it before it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from django.db import connection, transaction

from agents_app.gateway import holds
from agents_app.gateway.alignment import align
from agents_app.gateway.errors import Paused
from agents_app.gateway.events import MessageRef
from agents_app.gateway.history import HistoryWriter
from agents_app.gateway.lines import BaseRequest, place_continuation, place_request
from agents_app.gateway.matching import HistoryHashes, find_conversation, is_news, note_request
from agents_app.gateway.memory import find_memories, log_memories
from agents_app.gateway.request import ClientRequest, fingerprint, forwarded_parameters
from agents_app.gateway.request_cache import cached_request, cached_request_at
from agents_app.gateway.routing import Route, route_for
from agents_app.models import Agent, HeldRequest, Waypoint
from agents_app.oversight.budgets import DailyBudget, OverBudget
from agents_app.runs.queue import find_agent
from memory_app.learning.authorship import without_injected
from memory_app.placement.recall import Relevant
from sessions_app.access.policy import Principal
from sessions_app.access.tokens import find_token
from sessions_app.actions.orders import refresh_orders
from sessions_app.actions.sessions import as_title, open_session, require_steerable
from sessions_app.archiving.prefetch import fetch_context
from sessions_app.errors import Conflict, Invalid, Unauthenticated
from sessions_app.llm.spec import Connection
from sessions_app.log.append import locked
from sessions_app.log.event import Event, new_id
from sessions_app.log.read import get_event
from sessions_app.models import Session
from sessions_app.values import as_sent, well_formed


@dataclass(frozen=True)
class Admitted:
    """A request that is in the log, and ready to be forwarded unless it is `held`."""

    agent: Agent
    session: Session
    request: ClientRequest
    connection: Connection
    body: bytes
    event: Event
    built_at: int
    estimate: int
    trail: HistoryHashes
    attempt: Waypoint
    route: Route | None = None
    held: HeldRequest | None = None
    denials: int = 0
    """How many of the model's replies to it have been denied."""


def authorise(authorization: str, agent_name: str) -> tuple[Principal, Agent]:
    scheme, _, secret = authorization.partition(" ")
    token = find_token(secret.strip()) if scheme.lower() == "bearer" else None
    if token is None:
        raise Unauthenticated(
            "The API key must be a console token. Make one with "
            "`harness token create NAME --role agent --agent AGENT`.",
            code="invalid_api_key",
        )
    principal = Principal.of(token)
    principal.require_writer()
    principal.require_agent(agent_name)
    agent = find_agent(agent_name)
    if not agent.definition.can.use_gateway:
        raise Conflict(
            f"The console runs {agent.name} itself. The gateway serves only agents that have "
            "`external = true`.",
            code="agent_not_external",
        )
    agent.require_secrets()
    return principal, agent


def authorise_again(call: Admitted) -> tuple[Principal, Agent]:
    """Check the token after a wait, during which it may have been revoked or the rules changed."""
    return authorise(f"Bearer {call.request.caller.token}", call.agent.name)


def admit(principal: Principal, agent: Agent, request: ClientRequest) -> Admitted:
    """Log the request, or join it to its hold. One that is refused leaves nothing in the log."""
    try:
        return _admit(principal, agent, request, has_fetched=False)
    except _Archived as found:
        fetch_context(found.session)
        return _admit(principal, agent, request, has_fetched=True)


@dataclass
class _Archived(Exception):
    """The conversation's history is in the archive, which must not be awaited under its lock."""

    session: Session


def _admit(
    principal: Principal, agent: Agent, request: ClientRequest, *, has_fetched: bool
) -> Admitted:
    estimate, hashes = request.estimate_tokens(), HistoryHashes.of(agent.name, request)
    over_budget = None
    try:
        # Outside the transaction, or the refusal would undo the alert about it.
        DailyBudget(agent, agent.main_session).permit(estimate)
    except OverBudget as refusal:
        over_budget = refusal
    relevant = find_memories(principal, agent, request)
    with transaction.atomic():
        session = _locked_session(agent, request, hashes)
        if session.archived_through and not has_fetched:
            raise _Archived(session)
        route = _route(agent, session, request)
        waiting = holds.holds_in(session)
        if held := next((each for each in waiting if each.mark == hashes.marks[-1]), None):
            holds.join(agent, held)
            event = get_event(session, held.request_seq)
            joined = _admitted(agent, session, request, route, hashes, event, estimate)
            logged = cached_request(session, event)
            denials = _denials_at_end(logged.messages) if logged else 0
            return replace(joined, held=held, denials=denials)

        is_paused = check_pause(agent, session, may_hold=True)
        if over_budget and not is_paused:
            raise over_budget
        if (agent.definition.rules or is_paused) and request.parameters.get("n") not in (None, 1):
            raise Invalid("`n` must be 1, since the calls of a further choice would not be judged.")
        if request.continues:
            base, request = place_continuation(session, request, hashes)
        else:
            base = place_request(session, request, hashes)
        holds.drop_abandoned(waiting, base.line)
        call = _logged(principal, agent, session, request, route, base, hashes, estimate, relevant)
        if is_paused:
            held = holds.new_hold(session, hashes.marks[-1], call.event)
            return replace(call, held=holds.keep(agent, held))
        return call


def admit_again(call: Admitted, unseen: Sequence[MessageRef]) -> Admitted:
    """End a hold by logging its request again, with what the model has been told meanwhile."""
    principal, agent = authorise_again(call)
    session, request = call.session, call.request
    DailyBudget(agent, agent.main_session).permit(call.estimate)
    with locked(session):
        holds.end(call.held)
        layout = cached_request_at(session, call.event.seq)
        assert layout is not None
        history, gists = request.protocol.history, call.trail.gists
        earlier, parameters = [*layout.messages, *unseen], request.parameters
        if request.continues:
            parameters = history.continuing(parameters, history.continues(layout.parameters))
        sent = replace(request, parameters=parameters)
        if unseen and history.keeps_every_reply(parameters):
            # The provider has all but the refusals.
            sent = replace(sent, messages=request.messages[: request.preamble])
            earlier, gists = [*earlier[: request.preamble], *unseen[1:]], gists[: request.preamble]
        record = layout.record
        base = BaseRequest(layout, earlier, align(earlier, gists), record.line, record.aside)
        route = _route(agent, session, request)
        again = _logged(principal, agent, session, sent, route, base, call.trail, call.estimate)
        return replace(again, request=request, denials=call.denials + bool(unseen))


def check_pause(agent: Agent, session: Session | None, *, may_hold: bool = False) -> bool:
    """Refuse a request during a pause, or return True if it is to be held instead."""
    by_agent = agent.pauses(session) if session else agent.paused
    if not (by_agent or (session and session.paused)):
        return False
    if may_hold and agent.definition.on_pause == "hold" and not agent.retired:
        return True
    subject = f"session {session.name}" if session and not by_agent else f"agent {agent.name}"
    raise Paused(f"An operator has paused the {subject}.")


def _logged(
    principal: Principal,
    agent: Agent,
    session: Session,
    request: ClientRequest,
    route: Route,
    base: BaseRequest,
    hashes: HistoryHashes,
    estimate: int,
    relevant: Relevant | None = None,
) -> Admitted:
    spec, wanted = route.connection.spec, request.parameters.get("model", "")
    parameters = forwarded_parameters(request.parameters, spec, request.protocol)
    is_unannounced = not route.is_as_asked and is_news(session, "model", wanted)
    refresh_orders(session)
    writer = HistoryWriter(session, request, base, principal.actor)
    event, messages = writer.write(
        parameters,
        alternating=spec.strict_alternation,
        asked_for=wanted if is_unannounced else "",
        log_notes=partial(log_memories, agent.definition, relevant),
    )
    if request.caller.own_session and not (session.title or base.aside):
        Session.objects.filter(pk=session.pk).update(title=as_title(_opening_words(request)))
    body = as_sent(request.protocol.history.join(messages, parameters))
    call = _admitted(agent, session, request, route, hashes, event, estimate, body)
    return replace(call, denials=_denials_at_end(writer.layout))


def _admitted(
    agent: Agent,
    session: Session,
    request: ClientRequest,
    route: Route,
    hashes: HistoryHashes,
    event: Event,
    estimate: int,
    body: bytes = b"",
) -> Admitted:
    return Admitted(
        agent=agent,
        session=session,
        request=request,
        connection=route.connection,
        body=body,
        event=event,
        built_at=session.last_seq,
        estimate=estimate,
        trail=hashes,
        attempt=note_request(session, hashes, event.seq),
        route=route,
    )


def _denials_at_end(layout: Sequence[MessageRef]) -> int:
    added = takewhile(lambda ref: ref.is_note, reversed(layout))
    return sum((ref.shape or {}).get("role") == "assistant" for ref in added)


def _route(agent: Agent, session: Session, request: ClientRequest) -> Route:
    wanted = request.parameters.get("model")
    return route_for(agent, wanted, request.protocol, request.caller, instead=session.model)


def _locked_session(agent: Agent, request: ClientRequest, hashes: HistoryHashes) -> Session:
    """Return the request's session, whose lock is held until the caller's transaction ends."""
    if request.session_name:
        session = open_session(request.session_name, agent=agent.name, user=request.user)
        require_steerable(session)
        with locked(session):
            return session
    if found := find_conversation(hashes, request):
        with locked(found):
            # Where locks are by row, another request may have taken the conversation on meanwhile.
            is_alone = not connection.features.has_select_for_update
            if is_alone or find_conversation(hashes, request) == found:
                return found
    # Long enough never to be drawn twice, which would put two customers in one session.
    name = f"{agent.name}-{fingerprint(new_id())[:12]}"
    return open_session(name, agent=agent.name, user=request.user, title=_opening_words(request))


def _opening_words(request: ClientRequest) -> str:
    said = [m.payloads[0].content() for m in request.messages if m.role == "user"]
    if request.caller.own_session:
        said = [without_injected(text[-20_000:]) for text in reversed(said)]
    return well_formed(next(filter(None, said), ""))
