"""The route that serves the figures of the analytics page."""

from django.http import HttpRequest
from ninja import Router

from agents_app.analytics.periods import find_period, find_zone
from agents_app.analytics.report import Report, report
from sessions_app.access.policy import principal_of

router = Router(tags=["analytics"])


@router.get("/analytics", response=Report)
def get_analytics(
    request: HttpRequest, agent: str = "", period: str = "24h", timezone: str = "UTC"
) -> Report:
    """For one agent, or for all within reach. `period` is 1h, 24h, 7d, 30d or 90d."""
    return report(principal_of(request), agent, find_period(period), find_zone(timezone))
