"""Routes that list, open, fork and pause sessions."""

from datetime import datetime

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel

from sessions_app import hooks
from sessions_app.access.policy import Principal, principal_of
from sessions_app.actions.sessions import fork_session, open_session, set_paused
from sessions_app.api.forms import Body, PageSize, page_of
from sessions_app.log.schemas import Identifier, Seq
from sessions_app.models import Role, Session

router = Router(tags=["sessions"])


class NewSession(Body):
    name: str
    agent: str | None = None
    user: str | int | None = None


class NewFork(Body):
    at: Seq
    name: str = ""
    model: str = ""


class ServedSession(BaseModel):
    name: str
    title: str
    agent: str | None
    user: str | None
    paused: bool
    last_seq: int
    created_at: datetime
    forked_from: str | None
    forked_at: int | None
    is_history: bool
    is_traced: bool

    @classmethod
    def of(cls, principal: Principal, session: Session) -> "ServedSession":
        return cls(
            name=session.name,
            title=principal.shown(session).title,
            agent=session.agent or None,
            user=session.user or None,
            paused=session.paused,
            last_seq=session.last_seq,
            created_at=session.created_at,
            forked_from=session.forked_from.name if session.forked_from else None,
            forked_at=session.forked_at,
            is_history=session.is_history,
            is_traced=session.is_traced,
        )


class SessionPage(BaseModel):
    sessions: list[ServedSession]
    next: int | None


@router.post("/sessions", response=ServedSession)
def create_session(request: HttpRequest, body: NewSession) -> ServedSession:
    """Open a session. Repeating the request returns the same one."""
    principal = principal_of(request)
    principal.require_writer()
    agent = body.agent or principal.agent
    principal.require_agent(agent)
    user = "" if body.user is None else str(body.user)
    hooks.check_user(principal=principal, agent=agent, user=user)
    return ServedSession.of(principal, open_session(body.name, agent=agent, user=user))


@router.get("/sessions", response=SessionPage)
def list_sessions(
    request: HttpRequest,
    agent: Identifier | None = None,
    user: Identifier | None = None,
    after: Seq = 0,
    limit: PageSize = 100,
) -> SessionPage:
    """Oldest first. Pass `next` as `after` until it is null."""
    principal = principal_of(request)
    rows = principal.sessions().filter(pk__gt=after).select_related("forked_from")
    rows = rows.filter(**{key: value for key, value in (("agent", agent), ("user", user)) if value})
    page, following = page_of(rows, limit)
    sessions = [ServedSession.of(principal, each) for each in page]
    return SessionPage(sessions=sessions, next=following)


@router.get("/sessions/{name}", response=ServedSession)
def get_session(request: HttpRequest, name: str) -> ServedSession:
    principal = principal_of(request)
    return ServedSession.of(principal, principal.session(name))


@router.post("/sessions/{name}/forks", response=ServedSession)
def fork(request: HttpRequest, name: str, body: NewFork) -> ServedSession:
    """Copy the log up to event `at` into a new, paused session, optionally on another model."""
    principal = principal_of(request)
    source = principal.session(name, Role.OPERATOR)
    made = fork_session(source, body.at, actor=principal.actor, name=body.name, model=body.model)
    return ServedSession.of(principal, made)


@router.post("/sessions/{name}/pause", response=ServedSession)
def pause_session(request: HttpRequest, name: str) -> ServedSession:
    return _set_paused(request, name, True)


@router.post("/sessions/{name}/resume", response=ServedSession)
def resume_session(request: HttpRequest, name: str) -> ServedSession:
    return _set_paused(request, name, False)


def _set_paused(request: HttpRequest, name: str, paused: bool) -> ServedSession:
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    set_paused(session, paused, actor=principal.actor)
    return ServedSession.of(principal, session)
