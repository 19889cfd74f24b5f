"""A person's signed-in browsers and unused links, as their own page and the admin's show them."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest

from sessions_app.access.links import cancel_link, unused_links
from sessions_app.access.policy import principal_of
from sessions_app.access.sign_ins import address_of, end_sign_ins, sign_ins_of
from sessions_app.errors import Invalid
from sessions_app.models import User


class Withdrawal(forms.Form):
    cancel_link = forms.IntegerField(required=False, min_value=1)
    end = forms.IntegerField(required=False, min_value=1)
    end_all = forms.BooleanField(required=False)


def ways_in(request: HttpRequest, user: User) -> dict[str, Any]:
    """What the template `account/sign_ins.html` shows."""
    browsers = [
        {
            "id": each.pk,
            "name": each.user_agent,
            "address": address_of(each),
            "method": each.data.get("method"),
            "since": each.created_at,
            "is_this": each.session_key == request.session.session_key,
        }
        for each in sign_ins_of(user)
    ]
    has_others = any(not each["is_this"] for each in browsers)
    return {"browsers": browsers, "has_others": has_others, "links": unused_links(user)}


def withdraw(request: HttpRequest, user: User) -> bool:
    """Carry out a button of that template, and return whether one was pressed."""
    form, actor = Withdrawal(request.POST), principal_of(request).actor
    if not form.is_valid():
        raise Invalid("That names no browser or link.")
    asked = form.cleaned_data
    if asked["cancel_link"]:
        cancel_link(user, asked["cancel_link"], actor=actor)
        messages.success(request, "That link no longer works.")
    elif asked["end"] or asked["end_all"]:
        end_sign_ins(user, asked["end"], sparing=request.session.session_key or "", actor=actor)
        messages.success(request, "Signed out there.")
    return any(asked.values())
