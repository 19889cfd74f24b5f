"""Signing in with a one-time link, and out again."""

from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from sessions_app.access.credentials import redeem_sign_in_secret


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
@require_GET
def redeem_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := redeem_sign_in_secret(secret):
        auth.login(request, user)
    if request.user.is_authenticated:
        return redirect("home")
    return render(request, "sign_in.html", {"spent": True}, status=403)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign-in")
