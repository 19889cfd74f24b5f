"""What memory offers outside the admin: a memory's read-only page, and the Remember button."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memory_app.learning.explicit import remember_message
from memory_app.provenance import cited_by, recent_readers
from memory_app.scopes import require_recall
from memory_app.store import find_memory
from sessions_app.access.policy import principal_of
from sessions_app.models import Role
from sessions_app.pages.events import readable_event
from sessions_app.pages.responses import done
from sessions_app.pages.thread import open_thread


@require_safe
def show(request: HttpRequest, memory_id: int) -> HttpResponse:
    """Show a memory without its history, which may hold what was edited out. Admins may edit."""
    principal = principal_of(request)
    require_recall(principal)
    memory = find_memory(memory_id)
    if principal.is_admin:
        return redirect("admin:memory_app_memory_change", memory.pk)
    page = {
        "memory": memory,
        "cited": cited_by(request, memory),
        "readers": recent_readers(memory),
    }
    return render(request, "memory/read_only.html", page)


@require_POST
def remember(request: HttpRequest, name: str, seq: int) -> HttpResponse:
    thread = open_thread(request, name)
    thread.principal.require(Role.OPERATOR)
    remember_message(thread.session, readable_event(thread, seq), actor=thread.principal.actor)
    return done(request, thread.session.get_absolute_url())
