"""A person's answers to what waits for them: approvals, unknown outcomes and alerts."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from agents_app.access import APPROVAL, alert_for, approval_for
from agents_app.models import Approval
from agents_app.oversight import alerts, approvals
from agents_app.oversight.inbox import request_of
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
    "withdrawn": "The request for {tool} was withdrawn.",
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
        """Return the arguments if they were edited. Whichever button approves, an edit counts."""
        decision, text = self.cleaned_data.get("decision"), self.cleaned_data["arguments"]
        was_sent = decision == APPROVE_EDITED or (decision == "approve" and text)
        if not was_sent or self._is_as_asked(text):
            return None
        if len(text) > MAX_ARGUMENT_CHARS:
            raise forms.ValidationError(f"At most {MAX_ARGUMENT_CHARS:,} characters.")
        return json_object(text)

    def _is_as_asked(self, text: str) -> bool:
        try:
            return json.dumps(json_object(text)) == json.dumps(self.initial.get("arguments"))
        except forms.ValidationError:
            return False


@require_POST
def decide(request: HttpRequest, approval_id: str) -> HttpResponse:
    principal = principal_of(request)
    approval = approval_for(principal, approval_id, Role.OPERATOR)
    asked = {"arguments": request_of(approval).arguments}
    answer = cleaned(DecisionForm(request.POST, initial=asked))
    _decide(principal, [approval], answer)
    return done(request, reverse("inbox"), _pause_notice([approval]))


@require_http_methods(["GET", "POST"])
def decide_batch(request: HttpRequest) -> HttpResponse:
    """Show several approvals for confirmation, then decide them alike.

    The list is never refreshed, so a request that comes later is not decided.
    """
    principal = principal_of(request)
    principal.require(Role.OPERATOR)
    batch = _named(principal, request.POST if request.method == "POST" else request.GET)
    if request.method == "POST":
        _decide(principal, batch, cleaned(BatchForm(request.POST)))
        return done(request, reverse("inbox"), _pause_notice(batch))
    cards = [card for card in ApprovalCard.all_of(principal, batch) if card.is_open]
    return render(request, "inbox/batch.html", {"cards": cards, "gone": len(batch) - len(cards)})


@require_POST
def deny_and_send(request: HttpRequest, name: str) -> HttpResponse:
    """Send feedback and deny the requests that the page named, or else all that wait."""
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    principal.require_reading("An approval", APPROVAL)
    said = cleaned(MessageForm(request.POST))
    seen = _named(principal, request.POST) if "id" in request.POST else []
    if any(approval.session_id != session.pk for approval in seen):
        raise Invalid(f"Not all of those requests belong to the session {session.name}.")
    too_late = "You came too late, so nothing was denied and your message was not sent."
    with _explaining_conflicts(principal, seen, too_late), transaction.atomic():
        deliver(session, said | {"feedback": True}, actor=principal.actor)
        if seen:
            approvals.decide_all(seen, "deny", actor=principal.actor)
        else:
            approvals.deny_pending(session, actor=principal.actor)
        unseen = approvals.pending().filter(session=session, kind=Approval.Kind.PERMISSION).exists()
    notice = "Denied and sent. Another request has come since, and still waits." if unseen else ""
    return done(request, session.get_absolute_url(), notice or _pause_notice(seen))


@require_POST
def acknowledge(request: HttpRequest, alert_id: int) -> HttpResponse:
    principal = principal_of(request)
    alert = alert_for(principal, alert_id, Role.OPERATOR)
    alerts.acknowledge(alert, actor=principal.actor, note=cleaned(NoteForm(request.POST))["note"])
    return done(request, reverse("inbox"))


def _named(principal: Principal, values: QueryDict) -> list[Approval]:
    ids = dict.fromkeys(values.getlist("id"))
    if not 0 < len(ids) <= MAX_BATCH:
        raise Invalid(f"A batch holds from 1 to {MAX_BATCH} requests.")
    return [approval_for(principal, each, Role.OPERATOR) for each in ids]


def _decide(principal: Principal, batch: Sequence[Approval], answer: dict[str, Any]) -> None:
    actor, note = principal.actor, answer["note"]
    decision = answer["decision"]
    choice: approvals.Choice = "approve" if decision == APPROVE_EDITED else decision
    with _explaining_conflicts(principal, batch, "Your answer changed nothing."):
        if (arguments := answer.get("arguments")) is not None:
            approvals.decide(batch[0], choice, actor=actor, note=note, arguments=arguments)
        else:
            approvals.decide_all(batch, choice, actor=actor, note=note)


@contextmanager
def _explaining_conflicts(
    principal: Principal, batch: Sequence[Approval], consequence: str
) -> Iterator[None]:
    """Say who came first and what they decided, once the transaction has been undone."""
    try:
        yield
    except Conflict as conflict:
        outcomes = filter(None, (_outcome(principal, approval) for approval in batch))
        first = " ".join(outcomes) or str(conflict)
        raise Conflict(f"{first} {consequence}", code=conflict.code) from None


def _outcome(principal: Principal, approval: Approval) -> str:
    approval.refresh_from_db(fields=["decision_seq"])
    if (decided := ApprovalCard.of(principal, approval).decided) is None:
        return ""
    decision, comment = decided.payload["decision"], decided.payload.get("comment")
    sentence = _OUTCOMES[decision].format(who=who(decided.actor), tool=approval.tool)
    if not comment:
        return sentence
    if decision == "withdrawn":
        return f"{sentence} {comment}"
    return f"{sentence} Their note: “{comment}”"


def _pause_notice(decided: Sequence[Approval]) -> str:
    """Say so if a pause keeps a run from acting on a decision."""
    paused = (
        f"agent {each.agent}" if each.agent.pauses(each.session) else f"session {each.session.name}"
        for each in decided
        if each.kind == Approval.Kind.PERMISSION
        and (each.session.paused or each.agent.pauses(each.session))
    )
    if not (subjects := sorted(set(paused))):
        return ""
    verb = "is" if len(subjects) == 1 else "are"
    return (
        f"Decided. Nothing runs until you resume: the {' and the '.join(subjects)} {verb} paused."
    )
