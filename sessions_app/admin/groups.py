"""The list of groups, and the types of event that each reads."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import Truncator

from sessions_app.access.event_types import grantable_types
from sessions_app.access.groups import members_of, remove_group, save_group, shortfalls, types_of
from sessions_app.access.policy import principal_of
from sessions_app.admin.base import AccessAdmin, Values, edited, posted, report, submitted
from sessions_app.admin.forms import NewGroupForm, TypesForm


class GroupAdmin(AccessAdmin):
    list_display = ("name", "reads", "members")
    ordering = ("name",)

    def reads(self, group: Group) -> str:
        known = grantable_types()
        return f"{len(types_of(group) & known)} of {len(known)} types"

    def members(self, group: Group) -> str:
        return Truncator(", ".join(members_of(group)) or "nobody").chars(80)

    def add_view(self, request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        form = NewGroupForm(posted(request), initial={"types": list(grantable_types())})
        saved = submitted(form, lambda values: _save(request, values["name"], values["types"]))
        return saved or self.page(request, "access/form.html", "Add a group", form=form, verb="Add")

    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **options: Any
    ) -> HttpResponse:
        group = self.find(request, object_id)
        if "remove" in request.POST:
            remove_group(group.name, actor=principal_of(request).actor)
            messages.success(request, f"Removed {group}.")
            return redirect("admin:auth_group_changelist")

        def read() -> Values:
            return {"types": sorted(types_of(group))}

        def change(mine: Values, seen: Values) -> HttpResponse:
            before = read()
            if mine:
                save_group(group.name, mine["types"], seen=seen, actor=principal_of(request).actor)
            report(request, group, is_changed=read() != before)
            return redirect("admin:auth_group_change", group.pk)

        answer = edited(request, TypesForm, read, change)
        if isinstance(answer, HttpResponse):
            return answer
        facts = {"members": members_of(group), "shortfalls": shortfalls(group)}
        return self.page(request, "access/group.html", group.name, form=answer, **facts)


def _save(request: HttpRequest, name: str, types: list[str]) -> HttpResponse:
    group = save_group(name, types, actor=principal_of(request).actor)
    messages.success(request, f"Saved {group}.")
    return redirect("admin:auth_group_change", group.pk)
