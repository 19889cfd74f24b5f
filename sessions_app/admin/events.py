"""Every session's events, read-only. No page counts them, or skips over earlier pages."""

from datetime import UTC, datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.views.decorators.http import require_safe

from sessions_app.access.policy import principal_of
from sessions_app.admin.base import AccessAdmin
from sessions_app.admin.forms import EventsForm
from sessions_app.errors import NotFound
from sessions_app.log.read import get_event, hash_at
from sessions_app.models import AUDIT_LOG, EventRow
from sessions_app.pages.forms import cleaned

_LISTED = ("seq", "timestamp", "event_type", "actor", "tokens", "session__name")


class EventAdmin(AccessAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        return [url for url in super().get_urls() if not str(url.name).endswith("_add")]

    def get_queryset(self, request: HttpRequest) -> QuerySet[EventRow]:
        rows = EventRow.objects.exclude(session__name=AUDIT_LOG)
        return rows.select_related("session").only(*_LISTED)

    @method_decorator(require_safe)
    def changelist_view(self, request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        form = EventsForm(request.GET)
        rows = list(self._newest(request, **cleaned(form))[: self.list_per_page + 1])
        older = rows[-2].pk if len(rows) > self.list_per_page else None
        listed = [(row, _stored_at(row)) for row in rows[: self.list_per_page]]
        page = {"form": form, "listed": listed, "older": older}
        return self.page(request, "access/events.html", "Events", **page)

    @method_decorator(require_safe)
    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **options: Any
    ) -> HttpResponse:
        row = self.find(request, object_id)
        [event] = principal_of(request).visible(row.session, [get_event(row.session, row.seq)])
        page = {"session": row.session, "event": event, "hash": hash_at(row.session, row.seq)}
        title = f"Event {row.seq} of {row.session.name}"
        return self.page(request, "access/event.html", title, **page)

    def _newest(
        self, request: HttpRequest, session: str, type: str, before: int | None
    ) -> QuerySet[EventRow]:
        """The matching rows, newest first, in the order of whichever index serves the filter."""
        rows, key = EventRow.objects.all(), "pk"
        if type:
            rows, key = rows.filter(event_type=type), "timestamp"
        if session:
            rows, key = rows.filter(session=principal_of(request).session(session)), "seq"
        if before:
            place = rows.filter(pk=before).values_list(key, flat=True).first()
            if place is None:
                raise NotFound("That page of events does not go with this filter.")
            rows = rows.filter(**{f"{key}__lte": place}).exclude(**{key: place, "pk__gte": before})
        return (self.get_queryset(request) & rows).order_by(f"-{key}", "-pk")


def _stored_at(row: EventRow) -> datetime:
    return datetime.fromtimestamp(row.timestamp / 1e9, UTC)
