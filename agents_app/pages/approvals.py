"""A person's answers to what waits for them: approvals, unknown outcomes and alerts."""

from collections.abc import Sequence
from typing import Any, get_args

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from agents_app.access import APPROVAL, alert_for, approval_for
from agents_app.models import Approval
from agents_app.oversight import alerts, approvals
from agents_app.pages.cards import ApprovalCard
from sessions_app.access.policy import Principal, principal_of
from sessions_app.errors import Conflict, Invalid
from sessions_app.models import Role
from sessions_app.pages.actions import deliver
from sessions_app.pages.forms import MessageForm, TypedText, cleaned, json_object
from sessions_app.pages.responses import done
from sessions_app.templatetags.figures import who
from sessions_app.values import JsonObject

MAX_BATCH = 200
MAX_ARGUMENT_CHARS = 200_000
APPROVE_EDITED = "approve_edited"

_OUTCOMES = {
    "approved": "{who} has approved {tool} already.",
    "denied": "{who} has denied {tool} already.",
    "expired": "The request for {tool} has expired, which counts as a denial.",
    "withdrawn": "The request for {tool} was withdrawn when its run ended.",
    "happened": "{who} has found that {tool} took effect.",
    "did_not_happen": "{who} has found that {tool} did not take effect.",
}


class NoteForm(forms.Form):
    note = TypedText()


class BatchForm(NoteForm):
    decision = forms.ChoiceField(choices=[(each, each) for each in ("approve", "deny")])


class DecisionForm(NoteForm):
    decision = forms.ChoiceField(
        choices=[(each, each) for each in (*get_args(approvals.Choice), APPROVE_EDITED)]
    )
    arguments = TypedText()

    def clean_arguments(self) -> JsonObject | None:
        """Parse the edited arguments. Every decision sends them, but only one reads them."""
        if self.cleaned_data.get("decision") != APPROVE_EDITED:
            return None
        if len(self.cleaned_data["arguments"]) > MAX_ARGUMENT_CHARS:
            raise forms.ValidationError(f"At most {MAX_ARGUMENT_CHARS:,} characters.")
        return json_object(self.cleaned_data["arguments"])


@require_POST
def decide(request: HttpRequest, approval_id: str) -> HttpResponse:
    principal = principal_of(request)
    approval = approval_for(principal, approval_id, Role.OPERATOR)
    answer = cleaned(DecisionForm(request.POST))
    _decide(principal, [approval], answer)
    return done(request, reverse("inbox"))


@require_http_methods(["GET", "POST"])
def decide_batch(request: HttpRequest) -> HttpResponse:
    """Show several approvals for confirmation, then decide them alike.

    The list is never refreshed, so a request that comes later is not decided.
    """
    principal = principal_of(request)
    principal.require(Role.OPERATOR)
    ids = dict.fromkeys((request.POST if request.method == "POST" else request.GET).getlist("id"))
    if not 0 < len(ids) <= MAX_BATCH:
        raise Invalid(f"A batch holds from 1 to {MAX_BATCH} requests.")
    batch = [approval_for(principal, each, Role.OPERATOR) for each in ids]
    if request.method == "POST":
        _decide(principal, batch, cleaned(BatchForm(request.POST)))
        return done(request, reverse("inbox"))
    cards = [card for each in batch if (card := ApprovalCard.of(principal, each)).is_open]
    return render(request, "inbox/batch.html", {"cards": cards})


@require_POST
def deny_and_send(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    principal.require_reading("An approval", APPROVAL)
    said = cleaned(MessageForm(request.POST))
    with transaction.atomic():
        deliver(session, said | {"feedback": True}, actor=principal.actor)
        approvals.deny_pending(session, actor=principal.actor)
    return done(request, session.get_absolute_url())


@require_POST
def acknowledge(request: HttpRequest, alert_id: int) -> HttpResponse:
    principal = principal_of(request)
    alert = alert_for(principal, alert_id, Role.OPERATOR)
    alerts.acknowledge(alert, actor=principal.actor, note=cleaned(NoteForm(request.POST))["note"])
    return done(request, reverse("inbox"))


def _decide(principal: Principal, batch: Sequence[Approval], answer: dict[str, Any]) -> None:
    actor, note = principal.actor, answer["note"]
    try:
        if answer["decision"] == APPROVE_EDITED:
            arguments = answer["arguments"]
            approvals.decide(batch[0], "approve", actor=actor, note=note, arguments=arguments)
        else:
            approvals.decide_all(batch, answer["decision"], actor=actor, note=note)
    except Conflict as conflict:
        outcomes = filter(None, (_outcome(principal, approval) for approval in batch))
        first = " ".join(outcomes) or str(conflict)
        raise Conflict(f"{first} Your answer changed nothing.", code=conflict.code) from None


def _outcome(principal: Principal, approval: Approval) -> str:
    approval.refresh_from_db(fields=["decision_seq"])
    if (decided := ApprovalCard.of(principal, approval).decided) is None:
        return ""
    sentence = _OUTCOMES[decided.payload["decision"]]
    note = f" Their note: “{comment}”" if (comment := decided.payload.get("comment")) else ""
    return sentence.format(who=who(decided.actor), tool=approval.tool) + note
