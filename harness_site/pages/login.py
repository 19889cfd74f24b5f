"""Signing in with a password, a passkey, single sign-on or a one-time link, and out again."""

import re
from contextlib import suppress
from ipaddress import ip_address

from django import forms
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.http.request import split_domain_port
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from sessions_app.access import login, passkeys, sso
from sessions_app.access.passwords import MAX_PASSWORD_CHARS, sign_in_with_password
from sessions_app.access.tokens import find_link
from sessions_app.errors import Forbidden, Invalid, Refusal, TooOften

NEXT_COOKIE = "harness_next"
"""Where a stranger was going, in case they come back with a link or from the provider."""
NEXT_COOKIE_SECONDS = 15 * 60

_PREVIEWER = re.compile(
    r"bot|preview|externalhit|whatsapp|embed|crawl|spider|office", re.IGNORECASE
)


class Credentials(forms.Form):
    name = forms.CharField(max_length=150)
    password = forms.CharField(max_length=MAX_PASSWORD_CHARS, strip=False)


@login_not_required
@never_cache
def sign_in(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        return _onwards(request)
    if request.headers.get("HX-Request"):
        # Otherwise this page would be drawn inside the panel that asked.
        return HttpResponse(status=401, headers={"HX-Refresh": "true"})
    if request.method != "POST":
        page = _page(request)
        if "next" in request.GET and request.headers.get("Sec-Fetch-Dest") in (None, "document"):
            page.set_cookie(NEXT_COOKIE, _destination(request), NEXT_COOKIE_SECONDS, httponly=True)
        return page
    form = Credentials(request.POST)
    if not form.is_valid():
        return _page(request, Invalid("Enter your name and your password."))
    try:
        sign_in_with_password(request, **form.cleaned_data)
    except (Forbidden, TooOften) as refusal:
        return _page(request, refusal)
    return _onwards(request)


@login_not_required
@require_POST
def passkey_challenge(request: HttpRequest) -> HttpResponse:
    return JsonResponse(passkeys.begin_signing_in(request))


@login_not_required
@require_POST
def with_passkey(request: HttpRequest) -> HttpResponse:
    if not (credential := request.POST.get("credential")):
        return _page(request, Invalid("The browser sent no passkey."))
    try:
        passkeys.sign_in_with_passkey(request, credential)
    except (Forbidden, TooOften) as refusal:
        return _page(request, refusal)
    return _onwards(request)


@login_not_required
@never_cache
@require_GET
def to_provider(request: HttpRequest) -> HttpResponse:
    """A link and not a form, since the CSP lets no form lead to another site."""
    from sessions_app.access import openid

    if request.user.is_authenticated:
        return _onwards(request)
    try:
        return HttpResponseRedirect(openid.begin(request, _destination(request)))
    except Refusal as refusal:
        return _page(request, refusal)


@login_not_required
@never_cache
@require_GET
def from_provider(request: HttpRequest) -> HttpResponse:
    from sessions_app.access import openid

    try:
        answer = openid.finish(request)
    except Refusal as refusal:
        if request.user.is_authenticated:
            raise
        return _page(request, refusal)
    answer.delete_cookie(NEXT_COOKIE)
    return answer


@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def redeem_link(request: HttpRequest, secret: str) -> HttpResponse:
    link = find_link(secret) if request.user.is_authenticated else None
    if link and link.user != request.user and "switch" not in request.POST:
        return _keep_private(render(request, "account/link.html", {"other": link.user}))
    if _may_be_a_preview(request):
        # This page says nothing of the link, so it needs no throttle. A person clicks through it.
        return _keep_private(render(request, "account/link.html"))
    try:
        login.sign_in(request, secret)
    except (Forbidden, TooOften) as refusal:
        if "switch" in request.POST:
            raise
        if not request.user.is_authenticated:
            return _keep_private(_page(request, refusal))
    return _onwards(request)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    login.sign_out(request)
    return redirect("sign-in")


def can_use_passkeys(request: HttpRequest) -> bool:
    """Browsers bind a passkey to a host's name, and need HTTPS unless that is `localhost`."""
    host, _ = split_domain_port(request.get_host())
    with suppress(ValueError):
        ip_address(host.strip("[]"))
        return False
    return request.is_secure() or host == "localhost"


def _page(request: HttpRequest, refusal: Refusal | None = None) -> HttpResponse:
    shown = {
        "refusal": refusal,
        "name": request.POST.get("name", ""),
        "next": _destination(request),
        "provider": sso.current(),
        "can_use_passkeys": can_use_passkeys(request),
    }
    page = render(request, "sign_in.html", shown, status=refusal.status if refusal else 200)
    return refusal.add_headers(page) if refusal else page


def _destination(request: HttpRequest) -> str:
    """The page that the person asked for, if it is one of the console's."""
    asked = request.POST.get("next") or request.GET.get("next") or request.COOKIES.get(NEXT_COOKIE)
    if asked and asked.startswith("/") and asked.isprintable():
        return asked if url_has_allowed_host_and_scheme(asked, allowed_hosts=None) else "/"
    return "/"


def _onwards(request: HttpRequest) -> HttpResponse:
    answer = HttpResponseRedirect(_destination(request))
    if NEXT_COOKIE in request.COOKIES:
        answer.delete_cookie(NEXT_COOKIE)
    return answer


def _keep_private(page: HttpResponse) -> HttpResponse:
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
