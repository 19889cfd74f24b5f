"""Keeps a page's post from acting twice when it is sent again, as after a lost answer.

`static/posts.js` gives every post a key. A post without one is simply carried out.
"""

import json
from hashlib import sha256
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from sessions_app.db.failures import STORAGE_FAILURES, as_refusal
from sessions_app.models import AnsweredRequest
from sessions_app.pages.responses import is_htmx, refuse, with_notice

FIELD = "idempotency_key"
_RECORD = "harness.answered_request"
_REPEATED_HEADERS = ("Location", "HX-Redirect")
_DONE = "The console had received that already, and did not do it again."
_UNFINISHED = (
    "The console has received that already, and has not finished with it. "
    "Check whether it took effect before you send it again."
)


class OnceMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        if (key := _key_of(request)) is None:
            return None
        try:
            AnsweredRequest.forget_old()
            record, is_new = AnsweredRequest.objects.get_or_create(token=None, key=key)
        except STORAGE_FAILURES as error:
            refusal = as_refusal(error)
            return refuse(request, str(refusal), refusal.status)
        if not is_new:
            return _repeat(request, record)
        request.META[_RECORD] = record
        return None

    def process_response(self, request: HttpRequest, answer: HttpResponseBase) -> HttpResponseBase:
        if record := request.META.pop(_RECORD, None):
            try:
                _remember(record, answer)
            except STORAGE_FAILURES:
                return answer  # The action stands, and a repeat is told that it is unfinished.
        return answer


def _key_of(request: HttpRequest) -> str | None:
    """Digest who posts what under which key. A post with other values is another action."""
    is_a_page = not request.path.startswith("/api/")
    is_a_form = request.content_type == "application/x-www-form-urlencoded"
    if not (request.method == "POST" and is_a_page and is_a_form):
        return None  # An upload is too large to compare, and importing a file twice adds nothing.
    if not (request.user.is_authenticated and request.POST.get(FIELD)):
        return None
    values = sorted(each for each in request.POST.lists() if each[0] != "csrfmiddlewaretoken")
    post = json.dumps([request.user.pk, request.get_full_path(), values])
    return sha256(post.encode()).hexdigest()


def _remember(record: AnsweredRequest, answer: HttpResponseBase) -> None:
    """Keep where the answer led, but never its page, which may show a new secret."""
    if answer.status_code >= 400 or "Content-Disposition" in answer:
        record.delete()
        return
    headers = {name: answer[name] for name in _REPEATED_HEADERS if name in answer}
    same = AnsweredRequest.objects.filter(pk=record.pk)
    same.update(status=answer.status_code, body=json.dumps({"headers": headers}))


def _repeat(request: HttpRequest, record: AnsweredRequest) -> HttpResponse:
    if record.status is None:
        return refuse(request, _UNFINISHED, 409)
    if headers := json.loads(record.body).get("headers"):
        return HttpResponse(status=record.status, headers=headers)
    if record.status == 204 and is_htmx(request):
        return with_notice(HttpResponse(status=204), _DONE)
    return refuse(request, f"{_DONE} Open the page afresh to see what came of it.", 409)
