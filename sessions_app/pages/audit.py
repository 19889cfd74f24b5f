"""The page that lists and filters the audit log."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from sessions_app.access.audit_search import AuditFilter, find_entries
from sessions_app.access.policy import principal_of
from sessions_app.models import Session
from sessions_app.pages.filter_controls import read_query

PAGE = 50
AREAS = {
    "sign_in": "Sign-ins",
    "sso": "Single sign-on",
    "user": "Users",
    "group": "Groups",
    "token": "Tokens",
    "settings": "Settings",
    "approval": "Approvals",
    "memory": "Memory",
    "context": "Resets and corrections",
    "session": "Forks",
    "import": "Imports",
    "export": "Exports",
    "redaction": "Redaction",
    "archive": "Archiving",
    "job": "Background jobs",
}


@require_safe
def show(request: HttpRequest) -> HttpResponse:
    wanted = read_query(AuditFilter, request.GET)
    entries, rest = find_entries(principal_of(request), wanted, PAGE)
    subjects = [entry.payload.get("subject", "") for entry in entries]
    sessions = Session.objects.filter(name__in=filter(str.isprintable, subjects))
    page = {
        "wanted": wanted,
        "is_filtered": bool(wanted.model_fields_set),
        "areas": AREAS,
        "entries": entries,
        "rest": rest,
        "session_names": set(sessions.values_list("name", flat=True)),
    }
    return render(request, "audit/page.html", page)
