"""The requests that the gateway holds in a session, and an operator's answer to one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from agents_app.access import APPROVAL
from agents_app.gateway import holds
from agents_app.models import HeldRequest
from agents_app.runs.progress import CallState
from sessions_app.access.policy import Principal, principal_of
from sessions_app.errors import Conflict
from sessions_app.log.event import Event
from sessions_app.log.read import events_of_runs, get_event
from sessions_app.models import Role, Session
from sessions_app.pages.forms import TypedText, cleaned
from sessions_app.pages.responses import done
from sessions_app.work.leases import leased

WaitsFor = Literal["approval", "resume", "client"]


@dataclass(frozen=True)
class Held:
    row: HeldRequest
    is_paused: bool

    @cached_property
    def request(self) -> Event:
        return get_event(self.row.session, self.row.request_seq)

    @cached_property
    def calls(self) -> list[CallState]:
        """The model's calls that have been neither sent nor refused."""
        return [call for call in holds.reply_events(self.row)[1] if call.result is None]

    @cached_property
    def is_connected(self) -> bool:
        return leased(HeldRequest.objects.filter(pk=self.row.pk)).exists()

    @property
    def waits_for(self) -> WaitsFor:
        """`client` once all is decided, until the client is there to take the outcome."""
        if any(call.awaits_a_person for call in self.calls):
            return "approval"
        return "resume" if self.is_paused else "client"


class AnswerForm(forms.Form):
    text = TypedText("Your answer")


def held_in(session: Session, *, is_agent_paused: bool) -> list[Held]:
    return [Held(row, is_agent_paused or session.paused) for row in holds.waiting_in(session)]


def session_to_answer(principal: Principal, name: str) -> Session:
    """Find the session. An answer withdraws approvals, and nobody decides what they cannot read."""
    session = principal.session(name, Role.OPERATOR)
    principal.require_reading("Taking over", APPROVAL)
    return session


@require_http_methods(["GET", "POST"])
def take_over(request: HttpRequest, name: str, seq: int) -> HttpResponse:
    """Show a held request, then answer it. The form is never refreshed, so it answers no other."""
    principal = principal_of(request)
    session = session_to_answer(principal, name)
    if request.method == "POST":
        text = cleaned(AnswerForm(request.POST))["text"]
        holds.take_over(session, seq, text, actor=principal.actor)
        return done(request, session.get_absolute_url())

    listed = held_in(session, is_agent_paused=False)
    if (held := next((each for each in listed if each.request.seq == seq), None)) is None:
        raise Conflict("That request is no longer held.", code="not_held")
    asked = events_of_runs(session, [held.request.run_id or ""], event_type="USER_MSG")[-1:]
    page = {
        "session": session,
        "held": held,
        "others": [each for each in listed if each is not held],
        "asked": next(iter(principal.visible(session, asked)), None),
        "calls": principal.visible(session, [call.event for call in held.calls]),
    }
    return render(request, "thread/take_over.html", page)
