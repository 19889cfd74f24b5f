"""The list of memories, and the routes of their other pages."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.text import Truncator

from memory_app.admin import alike, editor, pages
from memory_app.admin.actions import ACTIONS
from memory_app.models import Memory, Scope
from memory_app.staleness import newest_revision


class ScopeFilter(admin.SimpleListFilter):
    """Filters by scope. Users' scopes are one choice, since there may be thousands of them."""

    title = parameter_name = "scope"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        named = Scope.objects.exclude(name__startswith="user:").order_by("name")[:50]
        return [*((scope.name, scope.name) for scope in named), ("users", "any user")]

    def queryset(self, request: HttpRequest, rows: QuerySet[Memory]) -> QuerySet[Memory]:
        if self.value() == "users":
            return rows.filter(scope__name__startswith="user:")
        return rows.filter(scope__name=self.value()) if self.value() else rows


class MemoryAdmin(editor.MemoryEditor):
    change_list_template = "memory/list.html"
    list_display = ("words", "id", "scope", "kind", "state", "importance", "changed")
    list_filter = ("status", ScopeFilter, "kind", "pinned")
    list_select_related = ("scope",)
    search_fields = ("text", "=scope__name", "=entities__name")
    ordering = ("-pk",)
    actions = ACTIONS

    @admin.display(description="Memory")
    def words(self, memory: Memory) -> str:
        return Truncator(memory.text).chars(200)

    @admin.display(description="Status", ordering="status")
    def state(self, memory: Memory) -> str:
        pinned = ", pinned" if memory.pinned else ""
        return format_html(
            '<span class="state {}">{}{}</span>', memory.tone, memory.standing, pinned
        )

    @admin.display(description="Changed", ordering="updated_at")
    def changed(self, memory: Memory) -> str:
        return f"{memory.updated_at:%Y-%m-%d}"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return True

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view
        return [
            path("review/", guarded(pages.review), name="memory-review"),
            path("alike/", guarded(alike.show_pairs), name="memory-alike"),
            path("alike/<int:older>/<int:newer>/", guarded(alike.resolve), name="memory-resolve"),
            path("try/", guarded(pages.try_query), name="memory-try"),
            path("<int:memory_id>/runs/", guarded(pages.runs), name="memory-runs"),
            path("<int:memory_id>/do/<str:verb>/", guarded(pages.act), name="memory-act"),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        page = {"as_of": newest_revision(), **(extra_context or {})}
        return super().changelist_view(request, page)
