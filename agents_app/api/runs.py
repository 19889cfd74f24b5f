"""Routes that start, read and cancel runs."""

from datetime import datetime

from django.http import HttpRequest
from ninja import Router, Status
from pydantic import BaseModel, Field, JsonValue

from agents_app.access import agent_for, agents_for, run_for
from agents_app.api.gateway_runs import GatewayRun, find_gateway_run
from agents_app.events import Trigger
from agents_app.loop.end import cancel_run
from agents_app.models import Run
from agents_app.runs.queue import run_now
from agents_app.triggers.watch import fire_trigger
from sessions_app.access.policy import Principal, principal_of
from sessions_app.api.forms import Body, Cursor, PageSize, page_of
from sessions_app.errors import Conflict
from sessions_app.log.event import Draft, new_id
from sessions_app.log.schemas import Identifier, ServedEvent, check_id, served
from sessions_app.models import Role
from sessions_app.values import JsonObject, dumps

router = Router(tags=["runs"])


class NewRun(Body):
    input: str | None = Field(None, description="Logged as a user message.")
    session: str | None = Field(None, description="By default, the agent's main session.")


class NewTrigger(Body):
    reason: str = Field("webhook", max_length=2000)
    payload: JsonValue = None
    event_id: Identifier | None = Field(None, description="Makes a retry add nothing.")


class ServedRun(BaseModel):
    id: str
    status: Run.Status
    agent: str
    session: str
    user: str | None = Field(None, description="The end user of its session.")
    trigger: str
    error: str | None
    created_at: datetime
    finished_at: datetime | None

    @classmethod
    def of(cls, principal: Principal, run: Run) -> "ServedRun":
        return cls(
            id=run.id,
            status=Run.Status(run.status),
            agent=run.agent.name,
            session=run.session.name,
            user=run.session.user or None,
            trigger=run.trigger,
            error=run.error if run.error and principal.may_read("RUN_ENDED") else None,
            created_at=run.created_at,
            finished_at=run.finished_at,
        )

    @classmethod
    def of_gateway(cls, principal: Principal, run_id: str, run: GatewayRun) -> "ServedRun":
        return cls(
            id=run_id,
            status=run.status,
            agent=run.session.agent,
            session=run.session.name,
            user=run.session.user or None,
            trigger="gateway",
            error=run.error if run.error and principal.may_read("MODEL_CALL") else None,
            created_at=run.created_at,
            finished_at=run.finished_at,
        )


class RunPage(BaseModel):
    runs: list[ServedRun]
    next: str | None


@router.post("/agents/{name}/runs", response=ServedRun)
def start_run(request: HttpRequest, name: str, body: NewRun = NewRun()) -> ServedRun:  # noqa: B008
    """Start a run at once, or join the one under way."""
    principal = principal_of(request)
    principal.require_writer()
    agent = agent_for(principal, name)
    session = principal.session(body.session) if body.session else None
    run = run_now(agent, actor=principal.actor, session=session, text=body.input)
    return ServedRun.of(principal, run)


@router.get("/runs", response=RunPage)
def list_runs(
    request: HttpRequest,
    agent: Identifier | None = None,
    session: Identifier | None = None,
    status: Run.Status | None = None,
    after: Cursor = "",
    limit: PageSize = 100,
) -> RunPage:
    """Oldest first. Pass `next` as `after` until it is null."""
    principal = principal_of(request)
    given = {"agent__name": agent, "session__name": session, "status": status}
    rows = Run.objects.filter(agent__in=agents_for(principal), pk__gt=after)
    rows = rows.filter(**{key: value for key, value in given.items() if value})
    page, following = page_of(rows.select_related("agent", "session"), limit)
    return RunPage(runs=[ServedRun.of(principal, run) for run in page], next=following)


@router.get("/runs/{run_id}", response=ServedRun)
def get_run(request: HttpRequest, run_id: str) -> ServedRun:
    """Also gives an external agent's run, which the list leaves out."""
    principal = principal_of(request)
    if run := find_gateway_run(principal, run_id):
        return ServedRun.of_gateway(principal, run_id, run)
    return ServedRun.of(principal, run_for(principal, run_id))


@router.post("/runs/{run_id}/cancel", response=ServedRun)
def cancel(request: HttpRequest, run_id: str) -> ServedRun:
    principal = principal_of(request)
    principal.require(Role.OPERATOR)
    if find_gateway_run(principal, run_id):
        advice = "Its client runs it, so it cannot be cancelled here. Pause its session instead."
        raise Conflict(advice, code="run_is_external")
    cancel_run(run_for(principal, run_id, Role.OPERATOR), actor=principal.actor)
    return ServedRun.of(principal, run_for(principal, run_id))


@router.post("/agents/{name}/triggers", response={202: ServedEvent})
def trigger(request: HttpRequest, name: str, body: NewTrigger = NewTrigger()) -> Status:  # noqa: B008
    """Wake the agent. A burst of triggers becomes one run, which sees all of them."""
    principal = principal_of(request)
    principal.require_writer()
    check_id(body.event_id, "event_id")
    given = {} if body.payload is None else body.payload
    payload: JsonObject | str = given if isinstance(given, dict | str) else dumps(given)
    draft = Draft(Trigger(reason=body.reason, payload=payload), event_id=body.event_id or new_id())
    return Status(
        202, served(fire_trigger(agent_for(principal, name), draft, actor=principal.actor))
    )
