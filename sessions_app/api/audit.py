"""The route that reads the audit log."""

from django.http import HttpRequest
from ninja import Query, Router

from sessions_app.access.audit_search import AuditFilter, find_entries
from sessions_app.access.policy import principal_of
from sessions_app.api.events import EventPage
from sessions_app.api.forms import PageSize
from sessions_app.log.schemas import served

router = Router(tags=["audit"])


@router.get("/audit", response=EventPage)
def list_entries(
    request: HttpRequest, filters: Query[AuditFilter], limit: PageSize = 100
) -> EventPage:
    """Newest first, for admins. Pass `next` as `before` until it is null."""
    entries, rest = find_entries(principal_of(request), filters, limit)
    return EventPage(events=[served(entry) for entry in entries], next=rest)
