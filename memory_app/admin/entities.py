"""The list of entities, and what surrounds each: memories and sessions, across agents."""

from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse

from memory_app.admin.pages import PAGE, show
from memory_app.models import Entity, Sighting, Source
from sessions_app.access.policy import principal_of
from sessions_app.admin.base import ConsoleAdmin
from sessions_app.errors import NotFound


class EntityAdmin(ConsoleAdmin):
    change_list_template = "memory/list.html"
    list_display = ("name", "memory_count")
    search_fields = ("name",)
    ordering = ("name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Entity]:
        return Entity.objects.annotate(count=Count("memories")).filter(count__gt=0)

    @admin.display(description="Memories", ordering="count")
    def memory_count(self, entity: Any) -> int:
        return int(entity.count)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        entity = self.get_object(request, object_id)
        if entity is None:
            raise NotFound("No memory is about that entity.")
        memories = entity.memories.select_related("scope").order_by("status", "-pk")
        wrote = Source.objects.filter(memory__entities=entity).values("session")
        read = Sighting.objects.filter(memory__entities=entity).values("session")
        sessions = principal_of(request).sessions().filter(Q(pk__in=wrote) | Q(pk__in=read))
        beside = Entity.objects.filter(memories__entities=entity).exclude(pk=entity.pk)
        return show(
            request,
            "memory/entity.html",
            entity.name,
            page=Paginator(memories, PAGE).get_page(request.GET.get("page")),
            sessions=sessions.order_by("-last_timestamp")[: 2 * PAGE],
            beside=beside.annotate(shared=Count("memories")).order_by("-shared", "name")[:PAGE],
        )
