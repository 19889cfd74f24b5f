"""What the admin pages of memory share."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest


class CuratorAdmin(admin.ModelAdmin):
    """The site admits only admins, so Django's own permissions have nothing to add."""

    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    change_list_template = "memory/list.html"

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
