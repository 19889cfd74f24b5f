"""What the console's admin pages share."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern

from sessions_app.admin.forms import EditForm
from sessions_app.errors import NotFound, Refusal
from sessions_app.values import dumps

Values = dict[str, Any]


class ConsoleAdmin(admin.ModelAdmin):
    """A read-only admin page. The site admits only admins, so Django's permissions go unused."""

    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER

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

    def history_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        """Redirect to the object's own page, which shows its history if it has one."""
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", object_id)


class AccessAdmin(ConsoleAdmin):
    """Django draws the list. The other pages are plain forms in front of a named function."""

    change_list_template = "access/list.html"
    actions = None

    def has_add_permission(self, request: HttpRequest) -> bool:
        return True

    def get_urls(self) -> list[URLPattern]:
        """Serve only list, add and change. Django's delete and history would go unaudited."""
        served = ("_changelist", "_add", "_change")
        return [url for url in super().get_urls() if (url.name or "").endswith(served)]

    def find(self, request: HttpRequest, object_id: str) -> Any:
        if found := self.get_object(request, object_id):
            return found
        raise NotFound("There is nothing at this address.")

    def page(self, request: HttpRequest, template: str, title: str, **page: Any) -> HttpResponse:
        page |= {"title": title, "opts": self.opts}
        return render(request, template, self.admin_site.each_context(request) | page)


def submitted(
    form: forms.Form, act: Callable[[dict[str, Any]], HttpResponse]
) -> HttpResponse | None:
    """The answer of `act`, or None if the form is to be shown, with any refusal on it."""
    if form.is_valid():
        try:
            return act(form.cleaned_data)
        except Refusal as refusal:
            form.add_error(None, str(refusal))
    return None


def posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def edited(
    request: HttpRequest,
    form_class: type[EditForm],
    read: Callable[[], Values],
    save: Callable[[Values, Values], HttpResponse],
) -> HttpResponse | EditForm:
    """Give `save` the edited fields, and what they were. Return its answer, or the form to show.

    The other fields are left out, so that a page left open cannot undo someone else's change.
    """
    now = read()
    form = form_class(posted(request), initial=now | {"seen": now})
    if not form.is_valid():
        return form
    seen = {key: form.cleaned_data["seen"].get(key, value) for key, value in now.items()}
    mine = {key: typed for key in now if (typed := form.typed(key)) != seen[key]}
    try:
        return save(mine, {key: seen[key] for key in mine})
    except Refusal as refusal:
        now = read()
        form = form_class(now | mine | {"seen": dumps(now)})
        form.add_error(None, str(refusal))
        return form


def report(request: HttpRequest, subject: object, *, is_changed: bool) -> None:
    unchanged = f"Nothing was changed: {subject} was like this already."
    messages.success(request, f"Saved {subject}." if is_changed else unchanged)
