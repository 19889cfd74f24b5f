"""The list of channels, and the form that adds, edits, tests or removes one."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agents_app.access import administrator
from agents_app.oversight.channels import store
from agents_app.oversight.channels.services import SERVICES, Service, find_service
from sessions_app.access.links import absolute
from sessions_app.pages.responses import go_to


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    administrator(request)
    rows = [(c, SERVICES[c.service], store.agents_using(c)) for c in store.all_channels()]
    page = {"channels": rows, "services": SERVICES.values(), "address": absolute("")}
    return render(request, "channels/list.html", page)


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor = administrator(request).actor
    channel = store.find_channel(name) if name else None
    if not channel and "service" not in request.GET:
        return redirect("channels")
    service = find_service(channel.service if channel else request.GET["service"])
    if request.method == "GET":
        stored = store.settings_of(channel) if channel else {}
        fields = [
            (each, bool(stored.get(each.key)) if each.is_secret else stored.get(each.key))
            for each in service.fields
        ]
        is_default = channel.is_default if channel else not store.all_channels().exists()
        page = {"channel": channel, "service": service, "fields": fields, "is_default": is_default}
        return render(request, "channels/form.html", page)

    given = _settings_in(request, service)
    if "save" not in request.POST:
        store.try_channel(name, service, given, actor=actor)
        return render(request, "channels/sent.html")
    saved = store.save_channel(
        name or request.POST.get("name", "").strip(),
        service,
        given,
        is_default="default" in request.POST,
        is_new=not channel,
        actor=actor,
    )
    messages.success(request, f"Saved {saved.name}.")
    return go_to(request, reverse("channels"))


@require_POST
def test(request: HttpRequest, name: str) -> HttpResponse:
    actor = administrator(request).actor
    store.try_stored(store.find_channel(name), actor=actor)
    return render(request, "channels/delivery.html", {"channel": store.find_channel(name)})


@require_POST
def remove(request: HttpRequest, name: str) -> HttpResponse:
    actor = administrator(request).actor
    store.remove_channel(store.find_channel(name), actor=actor)
    messages.success(request, f"Removed {name}.")
    return go_to(request, reverse("channels"))


def _settings_in(request: HttpRequest, service: Service) -> dict[str, str]:
    """Read the fields. An empty secret is left out, and so kept, unless it is dropped."""
    typed = {each: request.POST.get(each.key, "") for each in service.fields}
    dropped = request.POST.getlist("drop")
    return {f.key: text for f, text in typed.items() if text or not f.is_secret or f.key in dropped}
