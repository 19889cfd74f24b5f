"""Passes embeddings and token counts through. They hold no conversation, and are not logged."""

import json
from dataclasses import dataclass

from django.http import HttpResponse

from agents_app.gateway import upstream
from agents_app.gateway.admit import check_pause
from agents_app.gateway.errors import error_response
from agents_app.gateway.headers import Caller
from agents_app.gateway.request import parsed_body
from agents_app.gateway.routing import Route, route_for
from agents_app.models import Agent
from agents_app.oversight.budgets import DailyBudget
from sessions_app.errors import ModelError
from sessions_app.llm import transport
from sessions_app.llm.errors import TransientError
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.protocols.protocol import Protocol

EMBEDDINGS = "embeddings"
ROUTES = {
    EMBEDDINGS: (PROTOCOLS["openai"], "/embeddings"),
    "messages/count_tokens": (PROTOCOLS["anthropic"], "/v1/messages/count_tokens"),
    "responses/input_tokens": (PROTOCOLS["responses"], "/responses/input_tokens"),
}


@dataclass(frozen=True)
class Passthrough:
    route: Route
    protocol: Protocol
    path: str
    body: bytes

    @classmethod
    def of(cls, agent: Agent, name: str, content: bytes, caller: Caller) -> "Passthrough":
        (protocol, path), body = ROUTES[name], parsed_body(content)
        route = route_for(agent, body.get("model"), protocol, caller)
        if name == EMBEDDINGS:
            check_pause(agent, None)
            DailyBudget(agent, agent.main_session).permit(0)
        # The agent's own model could not answer for an embedding model.
        if name != EMBEDDINGS or route.is_as_asked:
            body["model"] = route.connection.spec.model
        return cls(
            route, protocol, upstream.with_query(path, caller.query), json.dumps(body).encode()
        )

    async def response(self) -> HttpResponse:
        sender, headers = self.route.sender, self.route.headers
        try:
            async with transport.post(sender, self.body, path=self.path, headers=headers) as answer:
                content = upstream.without_key(self.route.connection, await answer.aread())
        except ModelError as error:
            may_pass = isinstance(error, TransientError)
            return error_response(502, str(error), retry=may_pass, protocol=self.protocol)
        passed = upstream.headers_for_client(answer)
        return HttpResponse(content, status=answer.status_code, headers=passed)
