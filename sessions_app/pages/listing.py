"""The list of sessions."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from sessions_app.access.policy import asking


def home(request: HttpRequest) -> HttpResponse:
    return render(request, "base.html", {"sessions": asking(request).sessions()})
