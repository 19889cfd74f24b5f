"""Chooses which of an agent's models answers a client's request, and with whose key."""

from dataclasses import dataclass, replace

from agents_app.definition.agent import AgentDefinition
from agents_app.gateway.headers import Caller
from agents_app.models import Agent
from sessions_app.access.tokens import find_token
from sessions_app.errors import Invalid, Refusal
from sessions_app.llm.connections import connect, read_spec
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.llm.spec import Connection

MAX_NAME_CHARS = 500


@dataclass(frozen=True)
class Route:
    """Where one request goes."""

    connection: Connection
    headers: dict[str, str]
    is_clients_key: bool
    is_as_asked: bool

    @property
    def sender(self) -> Connection:
        """The connection to send with. A client's key goes only in the header that it came in."""
        return replace(self.connection, api_key="") if self.is_clients_key else self.connection


def route_for(
    agent: Agent, wanted: object, protocol: Protocol, caller: Caller, *, instead: str = ""
) -> Route:
    """`wanted` is the request's `model`, and `instead` a model that its session has been given."""
    if not isinstance(wanted, str | None) or len(wanted or "") > MAX_NAME_CHARS:
        raise Invalid(f"`model` must be a name of at most {MAX_NAME_CHARS} characters.")
    definition = agent.definition
    chosen = instead or _named(definition, wanted, protocol)
    connection = connect(chosen or definition.model)
    is_as_asked = bool(chosen) or wanted in (None, connection.spec.model, connection.name)
    if wanted and definition.any_model and not is_as_asked:
        other = connection.spec.model_copy(update={"model": wanted, "prices": None})
        connection, is_as_asked = replace(connection, spec=other), True
    _require_protocol(connection, protocol)

    if not (definition.client_key and caller.keys):
        return Route(connection, caller.protocol_headers, False, is_as_asked)
    if any(map(find_token, caller.keys)):
        raise Invalid("The API key is a console token, which must not be sent to a provider.")
    headers = caller.protocol_headers | caller.account_headers
    return Route(replace(connection, api_key=caller.keys[0]), headers, True, is_as_asked)


def _named(definition: AgentDefinition, wanted: str | None, protocol: Protocol) -> str:
    """Return the one of several models that a request names. Two may serve one name."""
    if not definition.other_models:
        return ""
    specs = {name: read_spec(name) for name in (definition.model, *definition.other_models)}
    named = [name for name, spec in specs.items() if wanted in (spec.model, name)]
    return min(named, key=lambda name: specs[name].wire.family != protocol.family, default="")


def gateway_path(protocol: Protocol) -> str:
    return "/v1" + protocol.path.removeprefix("/v1")


def _require_protocol(connection: Connection, asked: Protocol) -> None:
    own = connection.spec.wire
    if own.family != asked.family:
        fitting = " or ".join(gateway_path(p) for p in PROTOCOLS.values() if p.family == own.family)
        raise Refusal(
            f"This request is in {asked.title}, but the model {connection.name} speaks "
            f"{own.title}, and the gateway does not translate. Give the agent a model with "
            f'protocol = "{asked.name}", or have the client call {fitting}.',
            code="protocol_mismatch",
        )
