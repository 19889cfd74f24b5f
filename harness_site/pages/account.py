"""A person's own account: their password, passkeys, phone and signed-in browsers."""

from base64 import b64encode

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from harness_site.pages.login import can_use_passkeys
from sessions_app.access import passkeys, passwords, sso
from sessions_app.access.links import PHONE_LINK_MINUTES, make_phone_link
from sessions_app.access.policy import principal_of
from sessions_app.errors import Invalid, Refusal
from sessions_app.models import User
from sessions_app.pages.responses import go_to
from sessions_app.pages.sign_ins import ways_in, withdraw


class NewPasskey(forms.Form):
    name = forms.CharField(max_length=64, required=False)
    credential = forms.CharField(max_length=100_000)


@never_cache
@require_http_methods(["GET", "POST"])
def show(request: HttpRequest) -> HttpResponse:
    user = _person(request)
    if withdraw(request, user):
        return redirect("account")
    shown = {
        "is_managed": sso.is_managed(user),
        "provider": sso.current(),
        "identity": sso.identity_of(user),
        "passkeys": passkeys.passkeys_of(user),
        "can_use_passkeys": can_use_passkeys(request),
        "must_confirm": passwords.must_confirm(request, user),
    }
    return render(request, "account/page.html", shown | ways_in(request, user))


@never_cache
@require_http_methods(["GET", "POST"])
def password(request: HttpRequest) -> HttpResponse:
    user, typed, refusal = _person(request), request.POST, None
    sso.require_unmanaged(user)
    if request.method == "POST":
        try:
            if typed.get("password") != typed.get("again"):
                raise Invalid("The two passwords differ.")
            passwords.set_password(
                request, user, typed.get("password", ""), typed.get("current", "")
            )
        except Refusal as error:
            refusal = error
        else:
            messages.success(request, f"Your password is set. Sign in with the name {user}.")
            return redirect("account")
    shown = {
        "refusal": refusal,
        "must_confirm": passwords.must_confirm(request, user),
        "least": passwords.MIN_PASSWORD_CHARS,
    }
    page = render(
        request, "account/password.html", shown, status=refusal.status if refusal else 200
    )
    return refusal.add_headers(page) if refusal else page


@require_POST
def passkey_challenge(request: HttpRequest) -> HttpResponse:
    current = request.POST.get("current", "")
    return JsonResponse(passkeys.begin_adding(request, _person(request), current))


@require_POST
def add_passkey(request: HttpRequest) -> HttpResponse:
    form = NewPasskey(request.POST)
    if not form.is_valid():
        raise Invalid("The browser sent no passkey, or its name is too long.")
    name = form.cleaned_data["name"] or "Passkey"
    passkeys.add_passkey(request, _person(request), name, form.cleaned_data["credential"])
    messages.success(request, "The passkey is added.")
    return redirect("account")


@require_POST
def remove_passkey(request: HttpRequest, passkey_id: int) -> HttpResponse:
    passkeys.remove_passkey(_person(request), passkey_id, actor=principal_of(request).actor)
    messages.success(request, "That passkey no longer signs you in.")
    return redirect("account")


@never_cache
@require_POST
def phone(request: HttpRequest) -> HttpResponse:
    user = _person(request)
    # Or code after code would keep in someone whom the provider has dropped.
    until = request.session.get_expiry_date() if sso.is_managed(user) else None
    link = make_phone_link(user, until, actor=principal_of(request).actor)
    shown = {
        "link": link,
        "code": _qr_code(link),
        "minutes": PHONE_LINK_MINUTES,
        "is_reachable": bool(settings.HARNESS_PUBLIC_URL),
    }
    return render(request, "account/phone.html", shown)


@require_POST
def connect_sso(request: HttpRequest) -> HttpResponse:
    from sessions_app.access.openid import begin_connecting

    current = request.POST.get("current", "")
    return go_to(request, begin_connecting(request, _person(request), current))


@require_POST
def disconnect_sso(request: HttpRequest) -> HttpResponse:
    sso.disconnect(_person(request), actor=principal_of(request).actor)
    messages.success(request, "Single sign-on no longer signs you in.")
    return redirect("account")


def _person(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def _qr_code(text: str) -> str:
    """Draw the text as a QR code, in a `data:` URL."""
    import qrcode
    from qrcode.image.svg import SvgPathFillImage

    drawing = qrcode.make(text, image_factory=SvgPathFillImage).to_string()
    return f"data:image/svg+xml;base64,{b64encode(drawing).decode()}"
