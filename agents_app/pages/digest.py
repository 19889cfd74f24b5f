"""The page of an agent's digest."""

from datetime import timedelta

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agents_app.access import agent_for
from agents_app.review.digest import DAYS, digest_of
from sessions_app.access.policy import principal_of
from sessions_app.pages.forms import cleaned


class DigestForm(forms.Form):
    span = forms.ChoiceField(choices=[(span, span) for span in DAYS], required=False)
    day = forms.DateField(required=False)


@require_safe
@never_cache
def show(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    agent, asked = agent_for(principal, name), cleaned(DigestForm(request.GET))
    span = asked["span"] or agent.definition.digest or "daily"
    digest, step = digest_of(principal, agent, span, asked["day"]), timedelta(days=DAYS[span])
    is_past = digest.figures.until <= timezone.now()
    page = {
        "principal": principal,
        "agent": agent,
        "digest": digest,
        "earlier": str(digest.last_day - step),
        "later": str(digest.last_day + step) if is_past else None,
    }
    return render(request, "review/digest.html", page)
