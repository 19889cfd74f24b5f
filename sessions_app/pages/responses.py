"""How a page answers an action, and a refusal."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from sessions_app.errors import Refusal


def is_htmx(request: HttpRequest) -> bool:
    return bool(getattr(request, "htmx", False))


def done(request: HttpRequest, back_to: str) -> HttpResponse:
    """A live page learns of the change from the log, so there is nothing to tell it."""
    return HttpResponse(status=204) if is_htmx(request) else redirect(back_to)


def go_to(request: HttpRequest, url: str) -> HttpResponse:
    return HttpResponseClientRedirect(url) if is_htmx(request) else redirect(url)


def refuse(request: HttpRequest, sentence: str, status: int) -> HttpResponse:
    """The script shows a bare sentence beside the form that asked, which keeps what was typed."""
    if is_htmx(request):
        return HttpResponse(sentence, content_type="text/plain; charset=utf-8", status=status)
    return render(request, "error.html", {"sentence": sentence, "status": status}, status=status)


class RefusalMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return refuse(request, str(error), error.status) if isinstance(error, Refusal) else None
