"""The list of tokens, making one, and revoking it."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from sessions_app.access.groups import group_names
from sessions_app.access.policy import principal_of
from sessions_app.access.tokens import create_token, revoke_token
from sessions_app.admin.base import AccessAdmin, posted, submitted
from sessions_app.admin.forms import TokenForm
from sessions_app.errors import Conflict
from sessions_app.models import Token
from sessions_app.templatetags.figures import moment


class TokenAdmin(AccessAdmin):
    list_display = ("name", "role", "agent", "reads", "state", "expires")
    list_filter = ("role", "groups")
    search_fields = ("name", "agent")
    ordering = (F("revoked_at").desc(nulls_first=True), "name")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return super().get_queryset(request).prefetch_related("groups")

    @admin.display(description="Groups")
    def reads(self, token: Token) -> str:
        return ", ".join(group_names(token)) or "none: reads everything"

    def state(self, token: Token) -> str:
        state = "revoked" if token.revoked_at else "expired" if token.has_expired else "active"
        return format_html('<span class="state {0}">{0}</span>', state)

    @admin.display(ordering="expires_at")
    def expires(self, token: Token) -> str:
        return moment(token.expires_at) if token.expires_at else "never"

    def add_view(self, request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        def add(values: dict[str, Any]) -> HttpResponse:
            secret = create_token(**values, actor=principal_of(request).actor)
            advice = "Copy the token now. Only its hash is stored, so it cannot be shown again."
            name = values["name"]
            return self.page(request, "access/secret.html", name, secret=secret, advice=advice)

        form = TokenForm(posted(request))
        return submitted(form, add) or self.page(
            request, "access/form.html", "Add a token", form=form, verb="Add, and show it once"
        )

    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **options: Any
    ) -> HttpResponse:
        token = self.find(request, object_id)
        if "revoke" not in request.POST:
            facts = {"token": token, "state": self.state(token), "groups": self.reads(token)}
            return self.page(request, "access/token.html", token.name, **facts)
        if token.revoked_at:  # Its name may be a newer token's by now.
            raise Conflict(f"The token {token} has been revoked already.", code="already_revoked")
        revoke_token(token.name, actor=principal_of(request).actor)
        messages.success(request, f"Revoked {token}.")
        return redirect("admin:sessions_app_token_changelist")
