"""What an operator does to a session from its pages."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from sessions_app.access.policy import principal_of
from sessions_app.actions.feedback import give_feedback, send_message
from sessions_app.actions.orders import retire_order
from sessions_app.actions.ratings import rate_run
from sessions_app.actions.sessions import fork_session, set_paused
from sessions_app.actions.state import read_state, replace_state
from sessions_app.context.checkpoints import correct_summary, request_summary, reset_context
from sessions_app.durations import seconds_in
from sessions_app.models import Role, Session
from sessions_app.pages import forms
from sessions_app.pages.responses import done, go_to


def _as_operator(request: HttpRequest, name: str) -> tuple[Session, str]:
    """The session and the actor, if an operator is asking."""
    principal = principal_of(request)
    return principal.session(name, Role.OPERATOR), principal.actor


@require_POST
def say(request: HttpRequest, name: str) -> HttpResponse:
    session, actor = _as_operator(request, name)
    deliver(session, forms.cleaned(forms.MessageForm(request.POST)), actor=actor)
    return done(request, session.get_absolute_url())


def deliver(session: Session, said: dict[str, Any], *, actor: str) -> None:
    """Log the values of a `MessageForm` as an order, feedback or a plain message."""
    if said["standing"]:
        lifetime = timedelta(seconds=seconds_in(said["lifetime"])) if said["lifetime"] else None
        give_feedback(
            session,
            said["text"],
            actor=actor,
            standing=True,
            agent_wide=said["scope"] == "agent",
            expires_at=timezone.now() + lifetime if lifetime else None,
        )
    elif said["feedback"] or not session.user:
        give_feedback(session, said["text"], actor=actor)
    else:
        send_message(session, said["text"], actor=actor)


@require_POST
def retire(request: HttpRequest, name: str, order_id: str) -> HttpResponse:
    session, actor = _as_operator(request, name)
    retire_order(session, order_id, actor=actor)
    return done(request, session.get_absolute_url())


@require_http_methods(["GET", "POST"])
def edit_state(request: HttpRequest, name: str) -> HttpResponse:
    session, actor = _as_operator(request, name)
    principal_of(request).require_reading("The working state", "STATE")
    if request.method == "GET":
        values, seq = read_state(session)
        page = {"session": session, "values": values, "seq": seq}
        return render(request, "thread/edit_state.html", page)
    edit = forms.cleaned(forms.StateForm(request.POST))
    replace_state(session, edit["state"], actor=actor, if_seq=edit["if_seq"])
    return done(request, session.get_absolute_url())


@require_POST
def summarise(request: HttpRequest, name: str) -> HttpResponse:
    session, actor = _as_operator(request, name)
    request_summary(session, actor=actor)
    return done(request, session.get_absolute_url())


@require_POST
def correct(request: HttpRequest, name: str, seq: int) -> HttpResponse:
    session, actor = _as_operator(request, name)
    principal_of(request).require_reading("A correction", "SUMMARY")
    text = forms.cleaned(forms.CorrectionForm(request.POST))["text"]
    correction = correct_summary(session, seq, text, actor=actor)
    return go_to(request, reverse("inspect", args=[name, correction.seq]))


@require_POST
def reset(request: HttpRequest, name: str) -> HttpResponse:
    session, actor = _as_operator(request, name)
    reset_context(session, actor=actor)
    return done(request, session.get_absolute_url())


@require_POST
def pause(request: HttpRequest, name: str, paused: bool) -> HttpResponse:
    session, actor = _as_operator(request, name)
    seen = forms.cleaned(forms.ResumeForm(request.POST))["seen"]
    changed = set_paused(session, paused, actor=actor, seen=seen)
    notice = "" if changed else f"The session was {'paused' if paused else 'resumed'} already."
    return done(request, session.get_absolute_url(), notice)


@require_POST
def fork(request: HttpRequest, name: str) -> HttpResponse:
    session, actor = _as_operator(request, name)
    forked = fork_session(session, actor=actor, **forms.cleaned(forms.ForkForm(request.POST)))
    return go_to(request, forked.get_absolute_url())


@require_POST
def rate(request: HttpRequest, name: str) -> HttpResponse:
    session, actor = _as_operator(request, name)
    given = forms.cleaned(forms.RatingForm(request.POST))
    rate_run(session, given["run_id"], given["rating"] or None, actor=actor, note=given["note"])
    return done(request, session.get_absolute_url())
