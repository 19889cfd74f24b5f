"""People: their rights, their unused links, and the browsers in which they are signed in."""

from datetime import datetime
from typing import Literal

from django.http import HttpRequest, HttpResponse
from ninja import Router, Status
from pydantic import BaseModel, ConfigDict, Field

from sessions_app.access import links
from sessions_app.access.policy import principal_of
from sessions_app.access.sign_ins import address_of, end_sign_ins, sign_ins_of
from sessions_app.access.users import add_user, change_user, find_user, rights_of
from sessions_app.models import Role, User

router = Router(tags=["people"])

PersonsRole = Literal["viewer", "operator", "admin"]


class NewPerson(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    role: PersonsRole
    groups: list[str] = Field([], max_length=100)


class PersonChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: PersonsRole | None = None
    groups: list[str] | None = Field(None, max_length=100)
    active: bool | None = None


class Person(BaseModel):
    name: str
    role: str
    groups: list[str]
    active: bool
    from_sso: bool = Field(description="Single sign-on added them.")
    last_signed_in_at: datetime | None


class People(BaseModel):
    users: list[Person]


class NewLink(BaseModel):
    link: str = Field(description="It signs them in once, and cannot be shown again.")


class InvitedPerson(NewLink, Person):
    pass


class UnusedLink(BaseModel):
    id: int
    expires_at: datetime


class UnusedLinks(BaseModel):
    links: list[UnusedLink]


class SignIn(BaseModel):
    id: int
    browser: str
    address: str
    method: str
    created_at: datetime


class SignIns(BaseModel):
    sign_ins: list[SignIn]


def admin_behind(request: HttpRequest) -> str:
    """The actor, who must be an admin that is confined to no agent."""
    principal = principal_of(request)
    principal.require_every_agent("Managing access", Role.ADMIN)
    return principal.actor


def holds_a_secret(response: HttpResponse) -> None:
    """Keep an answer out of caches, and have it encrypted if it is kept for a retry."""
    response["Cache-Control"] = "no-store"


@router.get("/users", response=People)
def list_people(request: HttpRequest) -> People:
    """Everyone, whether active or not."""
    admin_behind(request)
    people = User.objects.prefetch_related("groups").order_by("username")
    return People(users=[_person(user) for user in people])


@router.post("/users", response={201: InvitedPerson})
def invite(request: HttpRequest, response: HttpResponse, body: NewPerson) -> Status[InvitedPerson]:
    """Add a teammate, and get their first sign-in link."""
    user = add_user(body.name, Role(body.role), body.groups, actor=admin_behind(request))
    holds_a_secret(response)
    return Status(201, InvitedPerson(**dict(_person(user)), link=links.sign_in_link(user)))


@router.get("/users/{name}", response=Person)
def get_person(request: HttpRequest, name: str) -> Person:
    """One person."""
    admin_behind(request)
    return _person(find_user(name))


@router.patch("/users/{name}", response=Person)
def change_person(request: HttpRequest, name: str, body: PersonChange) -> Person:
    """Change the rights that are given. Making someone inactive signs them out everywhere."""
    role = Role(body.role) if body.role else None
    change_user(
        name, actor=admin_behind(request), role=role, groups=body.groups, active=body.active
    )
    return _person(find_user(name))


@router.get("/users/{name}/links", response=UnusedLinks)
def list_links(request: HttpRequest, name: str) -> UnusedLinks:
    """The person's sign-in links that still work, newest first."""
    admin_behind(request)
    unused = links.unused_links(find_user(name))
    return UnusedLinks(
        links=[UnusedLink(id=each.pk, expires_at=each.expires_at) for each in unused]
    )


@router.post("/users/{name}/links", response={201: NewLink})
def make_link(request: HttpRequest, response: HttpResponse, name: str) -> Status[NewLink]:
    """Make a further sign-in link."""
    actor = admin_behind(request)
    holds_a_secret(response)
    return Status(201, NewLink(link=links.make_link_for(find_user(name), actor=actor)))


@router.delete("/users/{name}/links/{int:link_id}", response={204: None})
def cancel_link(request: HttpRequest, name: str, link_id: int) -> Status[None]:
    """Cancel a link that has not been used."""
    actor = admin_behind(request)
    links.cancel_link(find_user(name), link_id, actor=actor)
    return Status(204, None)


@router.get("/users/{name}/sign-ins", response=SignIns)
def list_sign_ins(request: HttpRequest, name: str) -> SignIns:
    """The browsers in which the person is signed in, newest first."""
    admin_behind(request)
    return SignIns(
        sign_ins=[
            SignIn(
                id=each.pk,
                browser=each.user_agent,
                address=address_of(each),
                method=each.data.get("method", ""),
                created_at=each.created_at,
            )
            for each in sign_ins_of(find_user(name))
        ]
    )


@router.delete("/users/{name}/sign-ins", response={204: None})
def sign_out_everywhere(request: HttpRequest, name: str) -> Status[None]:
    """Sign the person out of every browser. They can sign in again."""
    actor = admin_behind(request)
    end_sign_ins(find_user(name), actor=actor)
    return Status(204, None)


@router.delete("/users/{name}/sign-ins/{int:sign_in_id}", response={204: None})
def sign_out_of_one(request: HttpRequest, name: str, sign_in_id: int) -> Status[None]:
    """Sign the person out of one browser."""
    actor = admin_behind(request)
    end_sign_ins(find_user(name), sign_in_id, actor=actor)
    return Status(204, None)


def _person(user: User) -> Person:
    return Person(
        name=user.username,
        from_sso=user.from_sso,
        last_signed_in_at=user.last_login,
        **rights_of(user),
    )
