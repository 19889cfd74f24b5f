"""Decides whether a request may be forwarded, and logs it before it is."""

import json
from dataclasses import dataclass

from django.db import transaction

from agents_app.gateway.errors import Paused
from agents_app.gateway.history import HistoryWriter, find_base_request
from agents_app.gateway.matching import (
    HistoryHashes,
    find_conversation,
    note_request,
    related_requests,
)
from agents_app.gateway.request import ClientRequest, fingerprint, forwarded_parameters
from agents_app.models import Agent, Waypoint
from agents_app.oversight.budgets import DailyBudget
from agents_app.runs.model_choice import model_of
from agents_app.runs.queue import find_agent
from sessions_app.access.policy import Principal
from sessions_app.access.tokens import find_token
from sessions_app.actions.orders import refresh_orders
from sessions_app.actions.sessions import open_session
from sessions_app.errors import Conflict, Unauthenticated
from sessions_app.llm.connections import connect
from sessions_app.llm.spec import Connection
from sessions_app.log.append import locked
from sessions_app.log.event import Event, new_id
from sessions_app.models import Session
from sessions_app.values import well_formed


@dataclass(frozen=True)
class Admitted:
    """A request that is in the log, and ready to be forwarded."""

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


def authorise(authorization: str, agent_name: str) -> tuple[Principal, Agent]:
    scheme, _, secret = authorization.partition(" ")
    token = find_token(secret.strip()) if scheme.lower() == "bearer" else None
    if token is None:
        raise Unauthenticated(
            "The API key must be a console token. Make one with "
            "`harness token create NAME --role agent --agent AGENT`."
        )
    principal = Principal.of(token)
    principal.require_writer()
    principal.require_agent(agent_name)
    agent = find_agent(agent_name)
    if not agent.definition.can.use_gateway:
        raise Conflict(
            f"The console runs {agent.name} itself. The gateway serves only agents that have "
            "`external = true`."
        )
    return principal, agent


def admit(principal: Principal, agent: Agent, request: ClientRequest) -> Admitted:
    """A request that is refused leaves nothing in the log."""
    if agent.paused:
        raise Paused(f"An operator has paused the agent {agent.name}.")
    estimate = request.estimate_tokens()
    # Outside the transaction, or the refusal would undo the alert about it.
    DailyBudget(agent, agent.main_session).permit(estimate)
    trail = HistoryHashes.of(agent.name, request)

    with transaction.atomic():
        session = _locked_session(agent, request, trail)
        if session.paused:
            raise Paused(f"An operator has paused the session {session.name}.")
        connection = _connect(agent, session)
        parameters = forwarded_parameters(request.parameters, connection.spec)
        refresh_orders(session)
        precedent = find_base_request(session, trail.gists, related_requests(session, trail))
        writer = HistoryWriter(session, request, precedent, principal.actor)
        event, messages = writer.write(parameters, alternating=connection.spec.strict_alternation)
        attempt = note_request(session, trail, event.seq)

    return Admitted(
        agent=agent,
        session=session,
        request=request,
        connection=connection,
        body=json.dumps(parameters | {"messages": messages}).encode(),
        event=event,
        built_at=session.last_seq,
        estimate=estimate,
        trail=trail,
        attempt=attempt,
    )


def _locked_session(agent: Agent, request: ClientRequest, trail: HistoryHashes) -> Session:
    """The request's session, whose lock is held until the caller's transaction ends."""
    if request.session_name:
        session = open_session(request.session_name, agent=agent.name, user=request.user)
        with locked(session):
            return session
    if found := find_conversation(trail, request):
        with locked(found):
            # Another request may have taken the conversation on while this one waited.
            if find_conversation(trail, request) == found:
                return found
    said = (message.payloads[0].content() for message in request.messages if message.role == "user")
    # Long enough never to be drawn twice, which would put two customers in one session.
    name = f"{agent.name}-{fingerprint(new_id())[:12]}"
    return open_session(
        name, agent=agent.name, user=request.user, title=well_formed(next(said, ""))
    )


def _connect(agent: Agent, session: Session) -> Connection:
    connection = connect(model_of(agent.definition, session))
    if connection.spec.protocol != "openai":
        raise Conflict(
            f'The gateway needs the model {connection.name} to have protocol = "openai".'
        )
    return connection
