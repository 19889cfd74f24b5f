"""The one policy behind every page, socket and API route."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import QuerySet
from django.http import HttpRequest

from sessions_app.errors import Forbidden
from sessions_app.log.event import Event
from sessions_app.models import Role, Session, Token, User
from sessions_app.sessions import find_session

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

    @classmethod
    def of(cls, holder: User | Token) -> "Principal":
        if isinstance(holder, Token):
            return cls(f"token:{holder.name}", Role(holder.role), holder.agent)
        return cls(f"user:{holder.username}", Role(holder.role))

    @property
    def is_operator(self) -> bool:
        return _RANKS[self.role] >= _RANKS[Role.OPERATOR]

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def is_confined(self) -> bool:
        """An agent's token that names no agent reaches only the sessions that have none."""
        return bool(self.agent) or self.role == Role.AGENT

    def require(self, role: Role) -> None:
        if _RANKS[self.role] < _RANKS[role]:
            raise Forbidden(
                f"This needs the {role} role, and {self.actor} has the {self.role} role."
            )

    def require_agent(self, agent: str) -> None:
        if self.is_confined and agent != self.agent:
            raise Forbidden(f"The sessions of another agent are out of reach for {self.actor}.")

    def require_writer(self, event_types: Iterable[str] = ()) -> None:
        """Operators may post events, and so may agents, in their own name."""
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
        return session

    def visible(self, session: Session, events: Iterable[Event]) -> list[Event]:
        """Every event that leaves the server for a person or a token passes through here."""
        self.require_agent(session.agent)
        return list(events)


def asking(request: HttpRequest) -> Principal:
    """The principal behind a request that has passed the API's or the pages' authentication."""
    holder = getattr(request, "auth", None) or request.user
    assert isinstance(holder, User | Token)
    return Principal.of(holder)
