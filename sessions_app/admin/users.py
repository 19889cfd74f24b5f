"""The list of people, adding one, and changing what they may do."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from sessions_app.access.groups import group_names
from sessions_app.access.links import make_link_for, sign_in_link
from sessions_app.access.policy import principal_of
from sessions_app.access.sso import is_managed
from sessions_app.access.users import add_user, change_user, rights_of
from sessions_app.admin.base import AccessAdmin, Values, edited, posted, report, submitted
from sessions_app.admin.forms import NewUserForm, UserForm
from sessions_app.errors import Invalid
from sessions_app.models import Role, User
from sessions_app.pages.sign_ins import ways_in, withdraw
from sessions_app.templatetags.figures import moment


class UserAdmin(AccessAdmin):
    list_display = ("name", "role", "reads", "state", "signed_in")
    list_filter = ("role", "is_active", "groups")
    search_fields = ("username",)
    ordering = ("username",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return User.objects.prefetch_related("groups")

    @admin.display(ordering="username")
    def name(self, user: User) -> str:
        return user.username

    @admin.display(description="Groups")
    def reads(self, user: User) -> str:
        return ", ".join(group_names(user)) or "none: reads everything"

    @admin.display(ordering="is_active")
    def state(self, user: User) -> str:
        return "active" if user.is_active else "inactive"

    @admin.display(description="Last signed in", ordering="last_login")
    def signed_in(self, user: User) -> str:
        return moment(user.last_login) if user.last_login else "never"

    def add_view(self, request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        def add(values: dict[str, Any]) -> HttpResponse:
            user = add_user(**values, actor=principal_of(request).actor)
            return self._show_link(request, user, sign_in_link(user))

        form = NewUserForm(posted(request))
        return submitted(form, add) or self.page(
            request,
            "access/form.html",
            "Add a teammate",
            form=form,
            verb="Add, and show their link",
        )

    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **options: Any
    ) -> HttpResponse:
        user, actor = self.find(request, object_id), principal_of(request).actor
        if withdraw(request, user):
            return redirect(request.path)
        wants_link = "link" in request.POST
        if wants_link and "seen" not in request.POST:
            return self._show_link(request, user, make_link_for(user, actor=actor))

        def read() -> Values:
            user.refresh_from_db()
            return rights_of(user)

        def change(mine: Values, seen: Values) -> HttpResponse:
            if wants_link and mine:
                raise Invalid(
                    "No link was made, since your changes are not saved. Save them first."
                )
            if wants_link:
                return self._show_link(request, user, make_link_for(user, actor=actor))
            before = read()
            change_user(user.username, **mine, seen=seen, actor=actor)
            after = read()
            if user == request.user and not (after["active"] and after["role"] == Role.ADMIN):
                return redirect("home")  # The admin is closed to them now.
            report(request, user, is_changed=after != before)
            return redirect("admin:sessions_app_user_changelist")

        answer = edited(request, UserForm, read, change)
        if isinstance(answer, HttpResponse):
            return answer
        shown = ways_in(request, user) | {
            "form": answer,
            "person": user,
            "is_managed": is_managed(user),
        }
        return self.page(request, "access/user.html", user.username, **shown)

    def _show_link(self, request: HttpRequest, user: User, link: str) -> HttpResponse:
        advice = f"Send this link to {user}. It signs them in once, within 24 hours."
        return self.page(request, "access/secret.html", str(user), secret=link, advice=advice)
