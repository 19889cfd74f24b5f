"""How a page answers: after an action, with a file, or with a refusal."""

import logging
from typing import Any
from urllib.parse import quote

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import content_disposition_header
from django_htmx.http import HttpResponseClientRedirect

from sessions_app.access.policy import principal_of
from sessions_app.access.rate_limit import check_rate_limit
from sessions_app.db.failures import STORAGE_FAILURES, as_refusal
from sessions_app.errors import Refusal

logger = logging.getLogger(__name__)

MAX_NOTICE_CHARS = 300
"""It travels in a header, for which a proxy has little room."""


def is_htmx(request: HttpRequest) -> bool:
    return bool(getattr(request, "htmx", False))


def done(request: HttpRequest, back_to: str, notice: str = "") -> HttpResponse:
    """Answer an action: redirect, or send htmx nothing, as a live page learns from the log.

    `notice` tells the person that the action did nothing, only a part, or nothing yet.
    """
    if not is_htmx(request):
        return redirect(back_to)
    return with_notice(HttpResponse(status=204, headers={"Harness-Back-To": back_to}), notice)


def with_notice(response: HttpResponse, notice: str) -> HttpResponse:
    """Have the page that asked through htmx show a sentence."""
    if notice:
        response["Harness-Notice"] = quote(notice[:MAX_NOTICE_CHARS], errors="replace")
    return response


def go_to(request: HttpRequest, url: str) -> HttpResponse:
    return HttpResponseClientRedirect(url) if is_htmx(request) else redirect(url)


def attachment(content: bytes | str, content_type: str, filename: str) -> HttpResponse:
    disposition = content_disposition_header(True, filename)
    return HttpResponse(content, content_type, headers={"Content-Disposition": disposition})


def refuse(request: HttpRequest, sentence: str, status: int) -> HttpResponse:
    """Show a refusal: as a page, or for htmx as a sentence beside the filled-in form."""
    if is_htmx(request):
        return HttpResponse(sentence, content_type="text/plain; charset=utf-8", status=status)
    return render(request, "error.html", {"sentence": sentence, "status": status}, status=status)


class RefusalMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        # The API counts its own requests, by token.
        if not request.path.startswith("/api/") and request.user.is_authenticated:
            try:
                check_rate_limit(principal_of(request).actor)
            except (Refusal, *STORAGE_FAILURES) as error:
                return self.process_exception(request, error)
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, STORAGE_FAILURES):
            logger.error("Storage failed for %s %s.", request.method, request.path, exc_info=error)
            error = as_refusal(error)
        if not isinstance(error, Refusal):
            return None
        return error.add_headers(refuse(request, str(error), error.status))
