"""What a client must know to reach one agent's gateway."""

from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import quote

from agents_app.models import Agent
from sessions_app.errors import Conflict
from sessions_app.llm.connections import read_spec
from sessions_app.llm.spec import ModelSpec

Family = Literal["anthropic", "openai"]
"""Whose API a client calls. A server of either of OpenAI's protocols is offered both."""

TOKEN_VARIABLE = "HARNESS_TOKEN"
TOKEN_HEADER = "X-Harness-Token"


@dataclass(frozen=True)
class Endpoint:
    agent: str
    url: str
    """Without `/v1`, as Anthropic's clients take it."""
    models: dict[Family, str]
    """The provider's name for the agent's first model of each family."""
    client_key: bool
    client_picks_model: bool
    has_responses: bool
    """Whether the OpenAI family's server is known to have Responses, and not only the older API."""
    traces_url: str = ""

    @classmethod
    def of(cls, agent: Agent, console: str, session: str = "") -> Self:
        require_external(agent)
        definition = agent.definition
        names = dict.fromkeys((definition.model, *definition.other_models))
        specs: dict[Family, ModelSpec] = {}
        for spec in map(read_spec, names):
            specs.setdefault("anthropic" if spec.protocol == "anthropic" else "openai", spec)
        url = f"{console}/gateway/{quote(agent.name)}"
        return cls(
            agent=agent.name,
            url=f"{url}/sessions/{quote(session, safe='')}" if session else url,
            models={family: spec.model for family, spec in specs.items()},
            client_key=definition.client_key,
            client_picks_model=definition.any_model or len(names) > 1,
            has_responses=any(spec.protocol == "responses" for spec in specs.values()),
            traces_url=f"{console}/otlp/{quote(agent.name)}/v1/traces",
        )

    def require(self, family: Family, client: str) -> None:
        if family not in self.models:
            wanted = '"anthropic"' if family == "anthropic" else '"responses" or "openai"'
            raise Conflict(
                f"{client} needs a model whose protocol is {wanted}, and {self.agent} has none. "
                "The gateway does not translate: give the agent such a model.",
                code="protocol_mismatch",
            )


def require_external(agent: Agent) -> None:
    if not agent.definition.can.use_gateway:
        raise Conflict(
            f"The console runs {agent.name} itself. Choose an external agent, or make one with "
            "Connect an agent on the home page.",
            code="agent_not_external",
        )
