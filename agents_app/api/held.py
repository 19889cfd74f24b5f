"""Routes that list the requests held at the gateway, and answer one in the model's place."""

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.gateway import holds
from agents_app.gateway.events import Aside, GatewayRequest
from agents_app.pages.held import Held, WaitsFor, held_in, session_to_answer
from agents_app.runs.queue import find_agent
from sessions_app.access.policy import principal_of
from sessions_app.api.forms import Body
from sessions_app.log.schemas import ServedEvent, served

router = Router(tags=["held requests"])


class Answer(Body):
    text: str = Field(description="What the client gets as the model's reply.")


class ServedHold(BaseModel):
    seq: int = Field(description="Of its GATEWAY_REQUEST. An answer names this.")
    run_id: str | None
    aside: Aside | None = Field(description="Null on the main line.")
    waits_for: WaitsFor
    connected: bool = Field(description="Whether a client is waiting for it now.")

    @classmethod
    def of(cls, held: Held) -> "ServedHold":
        return cls(
            seq=held.request.seq,
            run_id=held.request.run_id,
            aside=held.request.as_a(GatewayRequest).aside,
            waits_for=held.waits_for,
            connected=held.is_connected,
        )


class Holds(BaseModel):
    held: list[ServedHold]


@router.get("/sessions/{name}/held", response=Holds)
def list_held(request: HttpRequest, name: str) -> Holds:
    """The main line's first, and then oldest first."""
    session = principal_of(request).session(name)
    is_paused = bool(session.agent) and find_agent(session.agent).pauses(session)
    return Holds(held=[ServedHold.of(each) for each in held_in(session, is_agent_paused=is_paused)])


@router.post("/sessions/{name}/held/{seq}/answer", response=ServedEvent)
def answer(request: HttpRequest, name: str, seq: int, body: Answer) -> ServedEvent:
    """Answer in the model's place. None of its calls is run. A late answer gets 409."""
    principal = principal_of(request)
    session = session_to_answer(principal, name)
    return served(holds.take_over(session, seq, body.text, actor=principal.actor))
