"""The route that serves the figures of the analytics page."""

from datetime import date

from django.http import HttpRequest
from ninja import Router

from agents_app.analytics.periods import find_period, find_zone, period_between
from agents_app.analytics.report import Report, report
from sessions_app.access.policy import principal_of

router = Router(tags=["analytics"])


@router.get("/analytics", response=Report)
def get_analytics(
    request: HttpRequest,
    agent: str = "",
    period: str = "24h",
    timezone: str = "UTC",
    since: date | None = None,
    until: date | None = None,
) -> Report:
    """For one agent, or for all within reach.

    `period` is 1h, today, 24h, 7d, 30d or 90d. Or give the first and last day of a range.
    """
    chosen = period_between(since, until) if since or until else find_period(period)
    return report(principal_of(request), agent, chosen, find_zone(timezone))
