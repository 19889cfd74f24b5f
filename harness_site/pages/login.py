"""Signing in with a one-time link, and out again."""

import re

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from sessions_app.access import login
from sessions_app.errors import Forbidden, TooOften

_PREVIEWER = re.compile(
    r"bot|preview|externalhit|whatsapp|embed|crawl|spider|office", re.IGNORECASE
)


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        return redirect("home")
    if request.headers.get("HX-Request"):
        # Otherwise this page would be drawn inside the panel that asked.
        return HttpResponse(status=401, headers={"HX-Refresh": "true"})
    return render(request, "sign_in.html")


@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def redeem_link(request: HttpRequest, secret: str) -> HttpResponse:
    if _may_be_a_preview(request):
        # This page says nothing of the link, so it needs no throttle. A person clicks through it.
        return _page_at_the_link(request, 200, confirm=True)
    try:
        login.sign_in(request, secret)
    except (Forbidden, TooOften) as refusal:
        if not request.user.is_authenticated:
            return refusal.add_headers(_page_at_the_link(request, refusal.status, refusal=refusal))
    return redirect("home")


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    login.sign_out(request)
    return redirect("sign-in")


def _page_at_the_link(request: HttpRequest, status: int, **shown: object) -> HttpResponse:
    page = render(request, "sign_in.html", shown, status=status)
    # Or a proxy would log the unspent link, as the referrer of the page's stylesheet.
    page["Referrer-Policy"] = "strict-origin"
    return page


def _may_be_a_preview(request: HttpRequest) -> bool:
    """Guess whether a program is fetching the link, not a person.

    Chat apps fetch a link when it is pasted, and browsers while it is being typed.
    """
    headers = request.headers
    return request.method != "POST" and (
        request.method == "HEAD"
        or any(name in headers for name in ("Sec-Purpose", "Purpose", "X-Purpose"))
        or headers.get("Sec-Fetch-Dest") in ("iframe", "image")
        or bool(_PREVIEWER.search(headers.get("User-Agent", "").lower()))
    )
