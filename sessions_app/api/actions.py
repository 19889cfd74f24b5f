"""Routes that steer a session: feedback, standing orders, working state and ratings."""

from datetime import datetime

from django.http import HttpRequest
from ninja import Router
from pydantic import AwareDatetime, BaseModel, Field

from sessions_app.access.policy import Principal, principal_of
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.orders import retire_order, standing_orders
from sessions_app.actions.ratings import Rating, rate_run, ratings_in
from sessions_app.actions.state import read_state, replace_state, update_state
from sessions_app.api.forms import Body
from sessions_app.log.payloads import Feedback
from sessions_app.log.schemas import Seq, ServedEvent, served
from sessions_app.models import Role, Session
from sessions_app.values import JsonObject

router = Router(tags=["steering"])


class NewFeedback(Body):
    text: str
    standing: bool = False
    wake: bool = True
    agent_wide: bool = Field(False, description="A standing order for all of the agent's sessions.")
    expires_at: AwareDatetime | None = None


class Order(BaseModel):
    id: str
    seq: int
    text: str
    actor: str
    agent_wide: bool
    expires_at: datetime | None


class Orders(BaseModel):
    orders: list[Order]


class StateChange(Body):
    state: JsonObject


class StateReplacement(StateChange):
    if_seq: Seq | None = Field(None, description="Refuse with 409 unless this is still `seq`.")


class ServedState(BaseModel):
    state: JsonObject
    seq: int


class RunRating(Body):
    run_id: str
    rating: Rating | None = Field(description="Null takes a rating back.")


class Ratings(BaseModel):
    ratings: list[RunRating]


@router.post("/sessions/{name}/feedback", response=ServedEvent)
def post_feedback(request: HttpRequest, name: str, body: NewFeedback) -> ServedEvent:
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    return served(give_feedback(session, actor=principal.actor, **dict(body)))


@router.get("/sessions/{name}/orders", response=Orders)
def list_orders(request: HttpRequest, name: str) -> Orders:
    return _orders(_quoting(principal_of(request), name, "FEEDBACK"))


@router.delete("/sessions/{name}/orders/{order_id}", response=Orders)
def retire(request: HttpRequest, name: str, order_id: str) -> Orders:
    """Retire a standing order, and return those that remain."""
    principal = principal_of(request)
    principal.require(Role.OPERATOR)
    session = _quoting(principal, name, "FEEDBACK")
    retire_order(session, order_id, actor=principal.actor)
    return _orders(session)


@router.get("/sessions/{name}/state", response=ServedState)
def get_state(request: HttpRequest, name: str) -> ServedState:
    return _state(_quoting(principal_of(request), name, "STATE"))


@router.put("/sessions/{name}/state", response=ServedState)
def put_state(request: HttpRequest, name: str, body: StateReplacement) -> ServedState:
    principal = principal_of(request)
    principal.require_writer()
    session = _quoting(principal, name, "STATE")
    replace_state(session, body.state, actor=principal.actor, if_seq=body.if_seq)
    return _state(session)


@router.patch("/sessions/{name}/state", response=ServedState)
def patch_state(request: HttpRequest, name: str, body: StateChange) -> ServedState:
    """Set the given keys. A null value removes its key."""
    principal = principal_of(request)
    principal.require_writer()
    session = _quoting(principal, name, "STATE")
    update_state(session, body.state, actor=principal.actor)
    return _state(session)


@router.post("/sessions/{name}/ratings", response=RunRating)
def rate(request: HttpRequest, name: str, body: RunRating) -> RunRating:
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    rate_run(session, body.run_id, body.rating, actor=principal.actor)
    return body


@router.get("/sessions/{name}/ratings", response=Ratings)
def list_ratings(request: HttpRequest, name: str) -> Ratings:
    principal = principal_of(request)
    principal.require_reading("The answer", "RUN_RATED")
    ratings = ratings_in(principal.session(name)).items()
    return Ratings(ratings=[RunRating(run_id=run_id, rating=rating) for run_id, rating in ratings])


def _quoting(principal: Principal, name: str, event_type: str) -> Session:
    """The session, for a route whose answer holds events of this type."""
    session = principal.session(name)
    principal.require_reading("The answer", event_type)
    return session


def _state(session: Session) -> ServedState:
    values, seq = read_state(session)
    return ServedState(state=values, seq=seq)


def _orders(session: Session) -> Orders:
    orders = []
    for order_id, event in standing_orders(session).items():
        terms = event.as_a(Feedback).model_dump(include={"text", "agent_wide", "expires_at"})
        orders.append(Order(id=order_id, seq=event.seq, actor=event.actor, **terms))
    return Orders(orders=orders)
