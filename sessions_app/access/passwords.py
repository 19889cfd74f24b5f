"""Signing in with a password, and setting one."""

from allauth.account.adapter import get_adapter
from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest

from sessions_app.access.groups import names_like
from sessions_app.access.links import cancel_phone_link
from sessions_app.access.login import admit, attempt
from sessions_app.access.policy import principal_of
from sessions_app.access.sign_ins import Method, is_fresh, keep_signed_in
from sessions_app.access.sso import is_managed, require_unmanaged
from sessions_app.errors import Conflict, Forbidden, Invalid
from sessions_app.log.audit import audit
from sessions_app.models import User

MIN_PASSWORD_CHARS = 10
MAX_PASSWORD_CHARS = 256


def sign_in_with_password(request: HttpRequest, name: str, password: str) -> None:
    named = _user_named(name)
    name = named.username if named else name
    with attempt(request, Method.PASSWORD, name, named):
        user = get_adapter(request).authenticate(request, username=name, password=password)
        if user is None or is_managed(user):
            raise Forbidden("That name and password do not match.", code="wrong_password")
        admit(request, user, Method.PASSWORD)


def must_confirm(request: HttpRequest, user: User) -> bool:
    """Whether changing how they sign in takes their password. A new link resets a forgotten one."""
    return user.has_password and not is_fresh(request)


def confirm_identity(request: HttpRequest, user: User, password: str) -> None:
    """Refuse to let someone who merely found the browser open add a way in."""
    require_unmanaged(user)
    if must_confirm(request, user):
        with attempt(request, Method.PASSWORD, user.username, user):
            if not user.check_password(password):
                raise Forbidden("That is not your current password.", code="wrong_password")


def set_password(request: HttpRequest, user: User, password: str, current: str = "") -> None:
    """Set the signed-in person's password, which signs their other browsers out."""
    confirm_identity(request, user, current)
    if not MIN_PASSWORD_CHARS <= len(password) <= MAX_PASSWORD_CHARS:
        raise Invalid(
            f"A password needs {MIN_PASSWORD_CHARS} to {MAX_PASSWORD_CHARS} characters.",
            code="password_refused",
        )
    try:
        get_adapter(request).clean_password(password, user)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages), code="password_refused") from None

    action = "user.password_changed" if user.has_password else "user.password_set"
    unchanged = User.objects.filter(pk=user.pk, password=user.password)
    user.password = make_password(password)
    with transaction.atomic():
        if not unchanged.update(password=user.password):
            raise Conflict("Your access has changed meanwhile.", code="access_changed")
        cancel_phone_link(user)
        keep_signed_in(request, user)
        audit(principal_of(request).actor, action, user)


def _user_named(name: str) -> User | None:
    """Find a person whatever the case of the name, unless an earlier release left two such."""
    names = names_like(name, User.objects.all(), "username")
    return User.objects.filter(username=names[0] if len(names) == 1 else name).first()
