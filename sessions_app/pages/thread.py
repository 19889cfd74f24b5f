"""A session's thread."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from sessions_app.access.policy import asking


def thread(request: HttpRequest, name: str) -> HttpResponse:
    return render(request, "base.html", {"session": asking(request).session(name)})
