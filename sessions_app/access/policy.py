"""The one policy behind every page, socket and API route."""

from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import dataclass

from django.db.models import QuerySet
from django.http import HttpRequest

from sessions_app.access.event_types import (
    also_needed_for,
    is_private,
    partly_withheld_types,
    quotable_types,
    readable_with,
)
from sessions_app.access.groups import granted_to
from sessions_app.access.tokens import live_tokens
from sessions_app.errors import Forbidden
from sessions_app.log.event import Event
from sessions_app.log.read import find_session
from sessions_app.log.withheld import withhold
from sessions_app.masking import known_secrets
from sessions_app.models import Role, Session, Token, User

_RANKS = {Role.AGENT: 0, Role.VIEWER: 0, Role.OPERATOR: 1, Role.ADMIN: 2}
OPERATORS_ONLY = frozenset({"FEEDBACK", "SUMMARY"})
"""An agent that could post these could speak with its overseer's voice."""


@dataclass(frozen=True)
class Principal:
    actor: str
    """How the log names them: `user:NAME` or `token:NAME`."""
    role: Role
    agent: str = ""
    """If set, only this agent and its sessions are within reach."""
    scopes: tuple[str, ...] = ()
    """The further scopes of memory that a confined token reaches. A final `*` is any ending."""
    readable: frozenset[str] | None = None
    """The types of event that they may read. None is all of them, even those unknown here."""

    @classmethod
    def of(cls, holder: User | Token) -> "Principal":
        """Look up their rights. Every request starts here, so this refreshes the masker too."""
        known_secrets.refresh()
        role, granted = Role(holder.role), granted_to(holder)
        readable = None if granted is None else readable_with(granted)
        if isinstance(holder, Token):
            return cls(f"token:{holder.name}", role, holder.agent, tuple(holder.scopes), readable)
        return cls(f"user:{holder.username}", role, readable=readable)

    @property
    def is_operator(self) -> bool:
        return _RANKS[self.role] >= _RANKS[Role.OPERATOR]

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def is_confined(self) -> bool:
        """Whether they reach only one agent's sessions or, naming no agent, those with none."""
        return bool(self.agent) or self.role == Role.AGENT

    @property
    def sight(self) -> object:
        """Equal for principals who may read the same events."""
        return self.readable, self.role == Role.AGENT

    def require(self, role: Role) -> None:
        if _RANKS[self.role] < _RANKS[role]:
            raise Forbidden(
                f"This needs the {role} role, and {self.actor} has the {self.role} role.",
                code="role_required",
            )

    def require_agent(self, agent: str) -> None:
        if self.is_confined and agent != self.agent:
            raise Forbidden(
                f"The sessions of another agent are out of reach for {self.actor}.",
                code="agent_out_of_reach",
            )

    def require_every_agent(self, what: str, role: Role) -> None:
        self.require(role)
        if self.is_confined:
            raise Forbidden(
                f"{what} can reach every agent, and {self.actor} is confined to one.",
                code="token_confined",
            )

    def require_writer(self, event_types: Iterable[str] = ()) -> None:
        """Refuse unless they may post these events: operators may, and agents in their own name."""
        if self.role != Role.AGENT or not OPERATORS_ONLY.isdisjoint(event_types):
            self.require(Role.OPERATOR)

    def sessions(self) -> QuerySet[Session]:
        if self.is_confined:
            return Session.objects.filter(agent=self.agent)
        return Session.objects.all()

    def session(self, name: str, role: Role = Role.VIEWER) -> Session:
        self.require(role)
        session = find_session(name)
        self.require_agent(session.agent)
        return self.shown(session)

    def sessions_named(self, names: Collection[str]) -> dict[str, Session]:
        """Find many sessions in one query. Refuse the first name that `session` would refuse."""
        rows = self.sessions().filter(name__in=[name for name in names if name.isprintable()])
        found = {session.name: session for session in rows.only("name")}
        return {name: found.get(name) or self.session(name) for name in names}

    def may_read(self, *event_types: str) -> bool:
        """Whether they may read all of these types. Ask before showing anything made from them."""
        if self.role == Role.AGENT and any(map(is_private, event_types)):
            return False
        return self.readable is None or self.readable.issuperset(event_types)

    def require_reading(self, what: str, *event_types: str) -> None:
        if missing := sorted(name for name in set(event_types) if not self.may_read(name)):
            raise Forbidden(
                f"{what} draws on {', '.join(missing)} events, which {self.actor} may not read.",
                code="event_type_withheld",
            )

    def may_see(self, event: Event) -> bool:
        also = () if self.readable is None else also_needed_for(event)
        return self.may_read(event.event_type, *also)

    def visible(self, session: Session, events: Iterable[Event]) -> list[Event]:
        """Swap what they may not read for placeholders. All events leave the server this way."""
        self.require_agent(session.agent)
        return [event if self.may_see(event) else withhold(event) for event in events]

    def require_seeing(self, event: Event) -> Event:
        """Return the event if they may read it, and refuse where a placeholder will not do."""
        self.require_reading(f"Event {event.seq}", event.event_type, *also_needed_for(event))
        return event

    @property
    def searchable(self) -> frozenset[str] | None:
        """The types of which no event is withheld, so that none can sway a search's order."""
        if self.readable is None or self.may_read(*quotable_types()):
            return self.readable
        return self.readable - partly_withheld_types()

    def shown(self, session: Session) -> Session:
        """The session for display. Its title is the start of its first user message."""
        if not self.may_read("USER_MSG"):
            session = copy(session)
            session.title = ""
        return session


def principal_of(request: HttpRequest) -> Principal:
    """The principal behind a request that has passed the API's or the pages' authentication."""
    if not hasattr(request, "principal"):
        request.principal = Principal.of(_holder(request))  # type: ignore[attr-defined]
    principal: Principal = request.principal  # type: ignore[attr-defined]
    return principal


def require_unchanged(request: HttpRequest) -> None:
    """Refuse if the asker's rights have changed since the request began. For streamed answers."""
    holder = _holder(request)
    valid = live_tokens() if isinstance(holder, Token) else User.objects.filter(is_active=True)
    now = valid.filter(pk=holder.pk).first()
    if now is None:
        raise Forbidden(
            f"The access of {principal_of(request).actor} is no longer valid.",
            code="access_revoked",
        )
    if Principal.of(now) != principal_of(request):
        raise Forbidden(
            f"The rights of {principal_of(request).actor} have changed. Ask again.",
            code="access_changed",
        )


def _holder(request: HttpRequest) -> User | Token:
    holder = getattr(request, "auth", None) or request.user
    assert isinstance(holder, User | Token)
    return holder
