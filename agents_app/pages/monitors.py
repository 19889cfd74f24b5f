"""The form that adds, edits and tries a monitor, and the buttons on a finding."""

from typing import Any, get_args

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST
from pydantic import ValidationError

from agents_app.access import agent_for
from agents_app.definition.monitors import SHIPPED, VARIABLES, Monitor
from agents_app.models import Agent
from agents_app.pages.outcomes import reporting_the_version
from agents_app.pages.settings import model_choices
from agents_app.pages.wording import in_the_forms_words, with_labels
from agents_app.review.events import Status
from agents_app.review.findings import READING, decide_finding, finding_for, records_of
from agents_app.review.trial import MAX_CHECKS, Stretch, plan_trial, try_monitor
from agents_app.setup.edit import find_monitor, replace_monitor
from agents_app.setup.places import MONITOR_LABELS
from agents_app.setup.versions import latest_version
from sessions_app.access.policy import Principal, principal_of
from sessions_app.errors import Invalid, explain
from sessions_app.masking.mask import mask_value
from sessions_app.models import Role
from sessions_app.pages.forms import SeqField, TypedText, cleaned
from sessions_app.pages.responses import done, go_to

_STATUSES = [(status, status) for status in get_args(Status)]


class MonitorForm(forms.Form):
    """Reads the fields. What makes a monitor valid is for `Monitor` to say, as in an agent file."""

    version = SeqField(required=False)
    name = forms.CharField()
    kind = forms.CharField(required=False)
    question = TypedText()
    model = forms.CharField(required=False)
    when = TypedText()
    reason = TypedText()
    percent = forms.FloatField(
        label=MONITOR_LABELS["sample"], required=False, min_value=0.01, max_value=100
    )
    alert = forms.BooleanField(required=False)
    count = forms.IntegerField(label="Try on", required=False, min_value=1, max_value=MAX_CHECKS)

    def monitor(self) -> Monitor:
        values = cleaned(self)
        if values["kind"] == "when" and not values["when"].strip():
            raise Invalid("Condition: This field is required.")
        own = ("when", "reason") if values["kind"] == "when" else ("question", "model")
        given = {key: values[key].strip() for key in ("name", *own) if values[key].strip()}
        given |= {"alert": True} if values["alert"] else {}
        given |= {"sample": values["percent"] / 100} if values["percent"] not in (None, 100) else {}
        if given.get("question") == SHIPPED.get(values["name"], ""):
            del given["question"]
        try:
            return Monitor.model_validate(given)
        except ValidationError as error:
            raise Invalid(with_labels(explain(error.errors()), MONITOR_LABELS)) from None


class StretchForm(forms.Form):
    monitor = forms.JSONField()
    session = forms.CharField(max_length=128)
    after = SeqField()
    through = SeqField()


class DecisionForm(forms.Form):
    status = forms.ChoiceField(choices=_STATUSES)
    seen = forms.ChoiceField(choices=_STATUSES)
    note = TypedText("Note")


def monitor_list(principal: Principal, agent: Agent) -> dict[str, Any]:
    """What `review/monitors.html` draws."""
    monitors = agent.definition.monitors
    records = records_of(agent) if monitors and principal.may_read(*READING) else {}
    names = {each.name for each in monitors}
    return {
        "monitors": [(_as_typed(each, masked=True), records.get(each.name)) for each in monitors],
        "shipped": {name: question for name, question in SHIPPED.items() if name not in names},
    }


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, name: str, monitor: str = "") -> HttpResponse:
    """Show a monitor's form, then plan a trial (an operator may) or save it (only an admin)."""
    principal, saving = principal_of(request), "save" in request.POST
    agent = agent_for(principal, name, Role.ADMIN if saving else Role.OPERATOR)
    page: dict[str, Any] = {"principal": principal, "agent": agent}

    if request.method == "GET":
        shown = find_monitor(agent.definition, monitor) if monitor else None
        if not shown and (shipped := request.GET.get("shipped")) in SHIPPED:
            shown = Monitor(name=str(shipped))
        page |= {
            "is_new": not monitor,
            "values": _as_typed(shown, masked=not principal.is_admin)
            if shown
            else {"percent": 100},
            "version": latest_version(agent).number,
            "models": model_choices(),
            "variables": VARIABLES,
            "max_checks": MAX_CHECKS,
        }
        return render(request, "review/edit_monitor.html", page)

    form = MonitorForm(request.POST)
    new = form.monitor()
    if saving:
        with in_the_forms_words(name, MONITOR_LABELS), reporting_the_version(request, agent):
            seen = form.cleaned_data["version"]
            replace_monitor(agent, monitor or None, new, seen=seen, actor=principal.actor)
        return go_to(request, reverse("agent", args=[name]) + "#monitors")
    plan = plan_trial(principal, agent, new, form.cleaned_data["count"] or 10)
    page |= {"monitor": new, "as_json": new.model_dump_json(exclude_unset=True), "plan": plan}
    return render(request, "review/trial.html", page)


@require_POST
def try_one(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    agent, given = agent_for(principal, name, Role.OPERATOR), cleaned(StretchForm(request.POST))
    try:
        monitor, stretch = Monitor.model_validate(given.pop("monitor")), Stretch(**given)
    except ValidationError as error:
        raise Invalid(explain(error.errors())) from None
    result = try_monitor(principal, agent, monitor, stretch)
    return render(request, "review/trial_result.html", {"stretch": stretch, "result": result})


@require_POST
def remove(request: HttpRequest, name: str, monitor: str) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_for(principal, name, Role.ADMIN)
    replace_monitor(agent, monitor, None, seen=None, actor=principal.actor)
    return done(request, reverse("agent", args=[name]) + "#monitors")


@require_POST
def decide(request: HttpRequest, finding_id: int) -> HttpResponse:
    principal = principal_of(request)
    finding = finding_for(principal, finding_id, Role.OPERATOR)
    decide_finding(finding, actor=principal.actor, **cleaned(DecisionForm(request.POST)))
    return done(request, f"{finding.session.get_absolute_url()}?at={finding.seq}")


def _as_typed(monitor: Monitor, *, masked: bool) -> dict[str, Any]:
    values = monitor.model_dump() | {
        "question": monitor.asks,
        "percent": f"{monitor.sample * 100:g}",
    }
    return mask_value(values) if masked else values
