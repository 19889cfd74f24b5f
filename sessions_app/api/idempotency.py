"""Makes any write safe to retry: a repeated `Idempotency-Key` gets the first answer again."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from hashlib import sha256
from typing import Any

from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.crypto import salted_hmac

from sessions_app.access.tokens import find_token
from sessions_app.errors import Conflict, Invalid
from sessions_app.masking import vault
from sessions_app.models import AnsweredRequest, Token

HEADER = "Idempotency-Key"
MAX_KEY_CHARS = 200
BRIEF_ROUTES = (
    *("/feedback", "/state", "/runs", "/triggers", "/cancel", "/acknowledge"),
    *("/approvals", "/approvals/<approval_id>"),
)
"""By their endings. These commit together with their answer, so no crash leaves them in doubt.
The rest may take long or use the network, which no transaction may span."""

_ENCRYPTED = "encrypted:"

View = Callable[..., HttpResponseBase]


def idempotent(view: View) -> View:
    @wraps(view)
    def once(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        key = request.headers.get(HEADER)
        # Uploads are too large to compare, and importing a file twice adds nothing anyway.
        applies = key and request.method != "GET" and _is_small_and_whole(request)
        token = applies and find_token(request.headers.get("Authorization", "")[7:].strip())
        if not key or not token:
            return view(request, **arguments)
        if len(key) > MAX_KEY_CHARS:
            raise Invalid(f"An {HEADER} may have at most {MAX_KEY_CHARS} characters.")

        AnsweredRequest.forget_old()
        assert request.resolver_match
        is_brief = request.resolver_match.route.endswith(BRIEF_ROUTES)
        with transaction.atomic() if is_brief else nullcontext():
            record, is_new = _reserve(token, key, request)
            if not is_new:
                return _repeat(record, request)
            response = view(request, **arguments)
            if isinstance(response, HttpResponse) and response.status_code < 400:
                record.status, record.body = response.status_code, _stored(response)
                record.save(update_fields=["status", "body"])
            elif is_brief:
                transaction.set_rollback(True)
            elif response.status_code < 500:
                # A refusal did nothing. A failure may be a commit whose acknowledgement was lost.
                record.delete()
        return response

    return once


def _is_small_and_whole(request: HttpRequest) -> bool:
    length = int(request.META.get("CONTENT_LENGTH") or 0)
    is_upload = (request.content_type or "").startswith("multipart/")
    return not is_upload and length <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE


def _reserve(token: Token, key: str, request: HttpRequest) -> tuple[AnsweredRequest, bool]:
    return AnsweredRequest.objects.get_or_create(
        token=token, key=_digest(key.encode()), defaults={"request": _fingerprint(request)}
    )


def _repeat(record: AnsweredRequest, request: HttpRequest) -> HttpResponse:
    if record.request not in (_fingerprint(request), _released_fingerprint(request)):
        raise Conflict(
            f"That {HEADER} was used for a different request.", code="idempotency_key_reused"
        )
    if record.status is None:
        raise Conflict(
            f"The first request with that {HEADER} has not finished. If it failed, it may still "
            "have taken effect: check, and use a new key to send it again.",
            code="outcome_unknown",
        )
    headers = {"Idempotent-Replayed": "true"}
    body = record.body
    if body.startswith(_ENCRYPTED):
        body = vault.decrypt(body.removeprefix(_ENCRYPTED))
        headers["Cache-Control"] = "no-store"
    return HttpResponse(body, "application/json", record.status, headers=headers)


def _stored(response: HttpResponse) -> str:
    """The answer's body, encrypted if it is marked `no-store`, as one with a new secret is."""
    body = response.content.decode()
    is_secret = "no-store" in response.get("Cache-Control", "")
    return _ENCRYPTED + vault.encrypt(body) if is_secret else body


def _fingerprint(request: HttpRequest) -> str:
    """Hash a request under the secret key, so that a secret in its body cannot be guessed at."""
    return salted_hmac("idempotency", _whole(request), algorithm="sha256").hexdigest()


def _released_fingerprint(request: HttpRequest) -> str:
    """What 0.1.0 stored, so that a retry which spans the upgrade is still recognised."""
    return _digest(_whole(request))


def _whole(request: HttpRequest) -> bytes:
    return f"{request.method} {request.get_full_path()}\n".encode() + request.body


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()
