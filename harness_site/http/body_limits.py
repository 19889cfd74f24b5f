"""Judges a request's body by its size and its sender, before it has arrived."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpResponse, JsonResponse, parse_cookie

from agents_app.api.webhooks import PREFIX as HOOKS
from agents_app.gateway.errors import protocol_at, refusal_response
from agents_app.gateway.headers import Caller
from agents_app.gateway.views import PREFIX as GATEWAY
from agents_app.triggers.webhooks.receive import check_body_size
from sessions_app.access.tokens import find_token
from sessions_app.errors import Refusal, TooLarge, Unauthenticated
from sessions_app.transfer.http import MAX_UPLOAD_BYTES

MAX_ANONYMOUS_BYTES = 1_000_000
_UPLOADS = ("/api/v1/import", "/import/")


@dataclass(frozen=True)
class RequestHead:
    path: str
    authorization: str
    cookie: str
    token: str = ""
    """As the gateway's clients send it, in whichever header."""

    @classmethod
    def of(cls, target: bytes, headers: Iterable[tuple[bytes, Sequence[bytes]]]) -> "RequestHead":
        given = {name.lower(): b"; ".join(values).decode("latin-1") for name, values in headers}
        path = unquote(target.decode("latin-1").partition("?")[0])
        token = Caller.of({name.decode("latin-1"): value for name, value in given.items()}).token
        return cls(path, given.get(b"authorization", ""), given.get(b"cookie", ""), token)


def check_size(head: RequestHead, size: int) -> None:
    if head.path.startswith(HOOKS):
        check_body_size(size)
    limit, advice = settings.DATA_UPLOAD_MAX_MEMORY_SIZE, ""
    if head.path in _UPLOADS:
        limit, advice = MAX_UPLOAD_BYTES, " `harness import` takes a file of any size."
    if size > limit:
        raise TooLarge(f"A request may hold at most {limit:,} bytes.{advice}")


def check_sender(head: RequestHead) -> None:
    """Refuse a sender who has neither a token nor a sign-in. The route decides the rest."""
    session_key = parse_cookie(head.cookie).get(settings.SESSION_COOKIE_NAME)
    secret = head.token or head.authorization.partition(" ")[2].strip()
    if not (find_token(secret) or auth.SESSION_KEY in SessionStore(session_key)):
        raise Unauthenticated("Sign in, or send a valid token as `Authorization: Bearer TOKEN`.")


def answer(head: RequestHead, refusal: Refusal) -> HttpResponse:
    """Word a refusal in the form that the route's own errors have."""
    if head.path.startswith(GATEWAY):
        return refusal_response(refusal, protocol_at(head.path))
    status, headers = refusal.status, refusal.headers
    if head.path.startswith(("/api/", HOOKS)):
        return JsonResponse(refusal.body, status=status, headers=headers)
    return HttpResponse(str(refusal), "text/plain; charset=utf-8", status, headers=headers)
