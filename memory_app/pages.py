"""The thread's Remember button."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from memory_app.learning.explicit import remember_message
from sessions_app.models import Role
from sessions_app.pages.events import readable_event
from sessions_app.pages.responses import done
from sessions_app.pages.thread import open_thread


@require_POST
def remember(request: HttpRequest, name: str, seq: int) -> HttpResponse:
    thread = open_thread(request, name)
    thread.principal.require(Role.OPERATOR)
    remember_message(thread.session, readable_event(thread, seq), actor=thread.principal.actor)
    return done(request, thread.session.get_absolute_url())
