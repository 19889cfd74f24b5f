"""Routes that list, open, fork, pause and label sessions."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field, create_model

from sessions_app import hooks
from sessions_app.access.policy import Principal, principal_of
from sessions_app.actions.labels import MAX_TAGS, change_tags, mark_reviewed
from sessions_app.actions.sessions import fork_session, open_session, set_paused
from sessions_app.api.forms import Body, PageSize, page_of
from sessions_app.log.schemas import Identifier, Seq
from sessions_app.models import Role, Session, SessionStats
from sessions_app.review.consumer import count_now, current_stats
from sessions_app.review.figures import SessionFigures, figures_of
from sessions_app.review.listing import View, matching, page_in
from sessions_app.review.stats import Stats

router = Router(tags=["sessions"])


_fields: dict[str, Any] = {key: (each.annotation, each) for key, each in View.model_fields.items()}
del _fields["agent"], _fields["user"]
_RestOfView = create_model("View", **_fields)
"""`list_sessions` was released with arguments of its own for the other two."""


class NewSession(Body):
    name: str
    agent: str | None = None
    user: str | int | None = None


class NewFork(Body):
    at: Seq
    name: str = ""
    model: str = ""


class TagChanges(Body):
    add: list[str] = Field([], max_length=MAX_TAGS)
    remove: list[str] = Field([], max_length=MAX_TAGS)


class ReviewMark(Body):
    through: Seq | None = Field(None, description="By default, the last event. 0 takes it back.")


class ServedSession(SessionFigures):
    name: str
    title: str
    agent: str | None
    user: str | None
    paused: bool
    last_seq: int
    created_at: datetime
    forked_from: str | None
    forked_at: int | None
    is_history: bool = False
    is_traced: bool = False

    @classmethod
    def of(
        cls, principal: Principal, session: Session, stats: Stats | None = None
    ) -> "ServedSession":
        return cls(
            **dict(figures_of(principal, stats or current_stats(session))),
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
    rest: Query[_RestOfView] = _RestOfView(),  # noqa: B008
) -> SessionPage:
    """Oldest first, or by `sort`. Pass `next` as `after` until it is null."""
    principal = principal_of(request)
    view = View(**dict(rest), agent=agent or "", user=user or "")
    if view.sort:
        listed, following = page_in(principal, view, after=after, limit=limit)
        found = [(each.session, each.stats) for each in listed]
    else:
        rows = principal.sessions().filter(pk__gt=after).select_related("forked_from")
        own = {key: value for key, value in (("agent", agent), ("user", user)) if value}
        if view.given.keys() - own.keys():
            rows = rows.filter(pk__in=matching(principal, view).values("pk"))
        page, following = page_of(rows.filter(**own), limit)
        states = dict(SessionStats.objects.filter(session__in=page).values_list("pk", "state"))
        found = [(each, Stats.model_validate_json(states.get(each.pk, "{}"))) for each in page]
    sessions = [ServedSession.of(principal, *each) for each in found]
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
def resume_session(request: HttpRequest, name: str, seen: Seq | None = None) -> ServedSession:
    """With `seen`, the `last_seq` that you read, a later pause than that one is not lifted."""
    return _set_paused(request, name, False, seen)


@router.post("/sessions/{name}/tags", response=ServedSession)
def tag_session(request: HttpRequest, name: str, body: TagChanges) -> ServedSession:
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    change_tags(session, add=body.add, remove=body.remove, actor=principal.actor)
    count_now(session)
    return ServedSession.of(principal, session)


@router.post("/sessions/{name}/review", response=ServedSession)
def review_session(request: HttpRequest, name: str, body: ReviewMark) -> ServedSession:
    """Mark it as read. It needs no attention until something more happens in it."""
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    through = session.last_seq if body.through is None else body.through
    mark_reviewed(session, through, actor=principal.actor)
    count_now(session)
    return ServedSession.of(principal, session)


def _set_paused(
    request: HttpRequest, name: str, paused: bool, seen: int | None = None
) -> ServedSession:
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    set_paused(session, paused, actor=principal.actor, seen=seen)
    return ServedSession.of(principal, session)
