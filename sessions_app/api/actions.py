"""Routes that steer a session: feedback, standing orders, working state and ratings."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Router
from pydantic import AwareDatetime, BaseModel, Field

from sessions_app.access.policy import Principal, principal_of
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.orders import retire_order, standing_orders
from sessions_app.actions.ratings import Rating, current_ratings, latest_run, rate_run
from sessions_app.actions.state import read_state, replace_state, update_state
from sessions_app.api.forms import Body
from sessions_app.log.payloads import Feedback
from sessions_app.log.schemas import Seq, ServedEvent, served
from sessions_app.masking.mask import mask_text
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


class NewRating(Body):
    run_id: str = Field("", description="By default, that of the last reply, if it has one.")
    rating: Rating | None = Field(description="Null takes a rating back.")
    note: str = ""
    by_user: bool = Field(False, description="The end user's. Always so from an agent's token.")


class RunRating(NewRating):
    run_id: str = Field(description="Empty for a session that has no runs.")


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


@router.post("/sessions/{name}/ratings", response=RunRating, exclude_unset=True)
def rate(request: HttpRequest, name: str, body: NewRating) -> RunRating:
    principal = principal_of(request)
    principal.require_writer()
    session = principal.session(name)
    run_id, by_user = body.run_id or latest_run(session), body.by_user or not principal.is_operator
    rate_run(session, run_id, body.rating, actor=principal.actor, note=body.note, by_user=by_user)
    return _rating(run_id, body.rating, note=mask_text(body.note), by_user=by_user)


@router.get("/sessions/{name}/ratings", response=Ratings, exclude_unset=True)
def list_ratings(request: HttpRequest, name: str) -> Ratings:
    principal = principal_of(request)
    principal.require_reading("The answer", "RUN_RATED")
    rated = current_ratings(principal.session(name))
    return Ratings(
        ratings=[_rating(run, it.rating, note=it.comment, by_user=it.by_user) for run, it in rated]
    )


def _rating(run_id: str | None, rating: Rating | None, **details: Any) -> RunRating:
    given = {key: value for key, value in details.items() if value}
    return RunRating(run_id=run_id or "", rating=rating, **given)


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
