"""One event: its raw form, its whole payload as a file, and its images."""

import orjson
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from sessions_app.errors import NotFound
from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.read import get_event
from sessions_app.log.schemas import served
from sessions_app.models import ModelConnection
from sessions_app.pages.responses import attachment
from sessions_app.pages.rows import Thread
from sessions_app.pages.thread import open_thread


def visible_event(thread: Thread, seq: int) -> Event:
    """The event, or its placeholder."""
    return thread.principal.visible(thread.session, [get_event(thread.session, seq)])[0]


def readable_event(thread: Thread, seq: int) -> Event:
    """The event, or a refusal."""
    return thread.principal.require_seeing(get_event(thread.session, seq))


@require_safe
def details(request: HttpRequest, name: str, seq: int) -> HttpResponse:
    thread = open_thread(request, name)
    page = {
        "session": thread.session,
        "principal": thread.principal,
        "event": visible_event(thread, seq),
        "models": ModelConnection.objects.order_by("name").values_list("name", flat=True),
    }
    return render(request, "thread/details.html", page)


@require_safe
def download(request: HttpRequest, name: str, seq: int) -> HttpResponse:
    event = blobs.whole(visible_event(open_thread(request, name), seq))
    content = orjson.dumps(dict(served(event)), option=orjson.OPT_INDENT_2)
    return attachment(content, "application/json", f"{name}-{seq}.json")


@require_safe
def download_text(request: HttpRequest, name: str, seq: int) -> HttpResponse:
    text = blobs.whole(readable_event(open_thread(request, name), seq)).payload.get("text")
    if not isinstance(text, str):
        raise NotFound(f"Event {seq} has no text.")
    return attachment(text, "text/plain; charset=utf-8", f"{name}-{seq}.txt")


@require_safe
@cache_control(private=True, max_age=3600)
def image(request: HttpRequest, name: str, seq: int, index: int) -> HttpResponse:
    """Serve an event's image. A blob is reached only through an event that the asker may see."""
    return HttpResponse(*blobs.image_of(readable_event(open_thread(request, name), seq), index))
