"""The admin's page for single sign-on."""

from typing import Any

import pydantic
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from sessions_app.access import sso
from sessions_app.access.policy import principal_of
from sessions_app.admin.base import posted, submitted
from sessions_app.models import Role


class Lines(forms.CharField):
    def __init__(self, help_text: str, **options: Any) -> None:
        widget = forms.Textarea({"rows": 3})
        super().__init__(required=False, widget=widget, help_text=help_text, **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]


class ProviderForm(forms.Form):
    issuer = forms.CharField(help_text="Such as https://accounts.google.com")
    client_id = forms.CharField(label="Client ID")
    client_secret = forms.CharField(
        required=False,
        max_length=2000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Stored encrypted. Leave it empty to keep the stored one.",
    )
    admins = Lines("One a line: a domain, as in @example.com, or a group of the provider's.")
    operators = Lines("Whoever matches several lines gets the highest role.")
    viewers = Lines("Whoever matches no line is refused.")
    label = forms.CharField(
        label="Provider's name", initial="single sign-on", help_text="For the sign-in button."
    )
    groups_claim = forms.CharField(initial="groups", help_text="The claim that lists the groups.")
    scopes = Lines("Beyond openid, profile and email. Some need: groups", label="Further scopes")

    def clean(self) -> dict[str, Any]:
        typed = {key: value for key, value in self.cleaned_data.items() if key != "client_secret"}
        if not self.errors:
            try:
                self.cleaned_data["settings"] = sso.Settings(**typed)
            except pydantic.ValidationError as error:
                for problem in error.errors():
                    cause = problem["msg"].removeprefix("Value error, ")
                    self.add_error(str(problem["loc"][0]), f"{cause}.")
        return self.cleaned_data


@require_http_methods(["GET", "POST"])
def show(request: HttpRequest) -> HttpResponse:
    principal = principal_of(request)
    principal.require(Role.ADMIN)
    if "remove" in request.POST:
        sso.remove(actor=principal.actor)
        messages.success(request, "Single sign-on is off.")
        return redirect("single-sign-on")

    def save(values: dict[str, Any]) -> HttpResponse:
        from sessions_app.access.openid import save_settings

        save_settings(values["settings"], values["client_secret"] or None, actor=principal.actor)
        messages.success(request, "Saved. The sign-in page now offers it.")
        return redirect("single-sign-on")

    provider = sso.current()
    stored = sso.Settings.model_validate(provider).model_dump() if provider else {}
    form = ProviderForm(posted(request), initial=stored)
    shown = {
        "title": "Single sign-on",
        "form": form,
        "provider": provider,
        "callback": request.build_absolute_uri(reverse("sso-callback")),
    }
    return submitted(form, save) or render(request, "access/single_sign_on.html", shown)
