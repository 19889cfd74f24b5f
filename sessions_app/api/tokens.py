"""Listing, making and revoking tokens."""

from datetime import datetime

from django.http import HttpRequest, HttpResponse
from ninja import Router, Status
from pydantic import BaseModel, ConfigDict, Field

from sessions_app.access.groups import group_names
from sessions_app.access.tokens import create_token, revoke_token
from sessions_app.api.people import admin_behind, holds_a_secret
from sessions_app.models import Role, Token

router = Router(tags=["people"])


class TokenTerms(BaseModel):
    name: str
    role: Role
    agent: str = Field("", description="Confines it to this agent.")
    scopes: list[str] = []
    groups: list[str] = Field([], max_length=100)


class NewToken(TokenTerms):
    model_config = ConfigDict(extra="forbid")

    expires: str = Field("", description="Such as `12h` or `30d`. By default, never.")


class ListedToken(TokenTerms):
    created_at: datetime
    expires_at: datetime | None


class MadeToken(ListedToken):
    token: str = Field(description="Only its hash is stored, so it cannot be shown again.")


class Tokens(BaseModel):
    tokens: list[ListedToken]


@router.get("/tokens", response=Tokens)
def list_tokens(request: HttpRequest) -> Tokens:
    """The tokens that have not been revoked."""
    admin_behind(request)
    tokens = Token.objects.filter(revoked_at=None).prefetch_related("groups").order_by("name")
    return Tokens(tokens=[_listed(token) for token in tokens])


@router.post("/tokens", response={201: MadeToken})
def make_token(request: HttpRequest, response: HttpResponse, body: NewToken) -> Status[MadeToken]:
    """Make a token, and get its secret."""
    secret = create_token(**dict(body), actor=admin_behind(request))
    holds_a_secret(response)
    made = Token.objects.filter(name=body.name).latest("pk")
    return Status(201, MadeToken(**dict(_listed(made)), token=secret))


@router.delete("/tokens/{name}", response={204: None})
def revoke(request: HttpRequest, name: str) -> Status[None]:
    """Revoke a token. It stops working at once."""
    revoke_token(name, actor=admin_behind(request))
    return Status(204, None)


def _listed(token: Token) -> ListedToken:
    return ListedToken(
        name=token.name,
        role=Role(token.role),
        agent=token.agent,
        scopes=token.scopes,
        groups=group_names(token),
        created_at=token.created_at,
        expires_at=token.expires_at,
    )
