"""The analytics page."""

import time
from contextlib import suppress
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agents_app.access import agents_for
from agents_app.analytics import rollups
from agents_app.analytics.charts import PURPOSES, charts_for
from agents_app.analytics.periods import PERIODS, Period, find_period, find_zone, period_between
from agents_app.analytics.report import report, subject_of
from agents_app.analytics.svg import ChartLayout, Frame
from agents_app.runs.queue import find_agent
from sessions_app.access.policy import principal_of
from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.errors import Invalid
from sessions_app.pages.forms import cleaned
from sessions_app.review.batches import EVENTS_PER_BATCH
from sessions_app.review.signals import SIGNALS

ZONE_COOKIE = "harness_zone"


class RangeForm(forms.Form):
    since = forms.DateField(label="From", required=False)
    until = forms.DateField(label="To", required=False)


@require_safe
@never_cache
def show(request: HttpRequest) -> HttpResponse:
    principal, agent = principal_of(request), request.GET.get("agent", "")
    key, days = request.GET.get("period"), cleaned(RangeForm(request.GET))
    if any(days.values()):
        period = period_between(days["since"], days["until"])
    else:
        period = find_period(key) if key else _fitting_period(subject_of(principal, agent))
    found = report(principal, agent, period, _readers_zone(request))

    search = {"agent": agent, "origin": "live"} if agent else {"origin": "live"}
    frame = Frame(period, found.totals, found.intervals, f"{reverse('find')}?{urlencode(search)}")
    charts = charts_for(found.totals, period.interval_name, _summary_threshold(agent))
    uses = found.totals.models.by_purpose if found.totals.models else {}
    tools = (found.totals.tools and found.totals.tools.by_name) or {}
    page = {
        "agent": agent,
        "agents": agents_for(principal).values_list("name", flat=True),
        "period": period,
        "periods": PERIODS.values(),
        "report": found,
        "totals": found.totals,
        "is_behind": found.uncounted_events > EVENTS_PER_BATCH,
        "signals": [(k, SIGNALS[k].title, n) for k, n in (found.totals.signals or {}).items()],
        "frame": frame,
        "drawings": [ChartLayout(chart, frame) for chart in charts],
        "purposes": [(key, PURPOSES.get(key, key), use) for key, use in uses.items()],
        "tools": sorted(tools.items(), key=lambda tool: (-tool[1].errors, -tool[1].calls)),
    }
    return render(request, "analytics/page.html", page)


def _fitting_period(subject: str) -> Period:
    """Choose the default period. A day of an agent that is minutes old would be one bar."""
    is_older = rollups.has_any_before(subject, int(time.time()) - rollups.HOUR)
    return PERIODS["24h" if is_older else "1h"]


def _readers_zone(request: HttpRequest) -> ZoneInfo:
    with suppress(Invalid):  # A browser may know a zone that this machine does not.
        return find_zone(request.COOKIES.get(ZONE_COOKIE, "UTC"))
    return ZoneInfo("UTC")


def _summary_threshold(name: str) -> int | None:
    """Return the size at which the agent's context is summarised.

    It is read from the log, since a model's small window lowers the one in the definition.
    """
    if not name or not (agent := find_agent(name)).definition.can.be_summarised:
        return None
    return instructions_in(now_in_force(agent.main_session)).limits.summarize_at
