"""Django's admin, open to the console's admins and to nobody else."""

from django.contrib import admin
from django.contrib.admin import apps
from django.http import HttpRequest
from django.urls import URLPattern, URLResolver


class ConsoleAdminSite(admin.AdminSite):
    site_header = site_title = index_title = "Admin"
    enable_nav_sidebar = False

    def has_permission(self, request: HttpRequest) -> bool:
        """Admit only admins. Other users get a refusal, since signing in again would not help."""
        # This module is read before the models are.
        from sessions_app.access.policy import principal_of
        from sessions_app.models import Role

        if request.user.is_authenticated:
            principal_of(request).require(Role.ADMIN)
        return request.user.is_authenticated

    def get_urls(self) -> list[URLPattern | URLResolver]:
        """Leave out the pages that change a password, which the account page does."""
        return [url for url in super().get_urls() if "password_change" not in str(url.pattern)]


class ConsoleAdminConfig(apps.AdminConfig):
    default_site = f"{__name__}.ConsoleAdminSite"
