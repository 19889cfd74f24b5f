"""One open thread page: who has it, how far they have read, and what they are missing."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest
from django.template.loader import render_to_string

from sessions_app.access.policy import Principal
from sessions_app.errors import Forbidden
from sessions_app.live.provisional import Unfinished, unfinished
from sessions_app.log.tombstones import is_redacted_since
from sessions_app.models import User
from sessions_app.pages import paging
from sessions_app.pages.overview import overview
from sessions_app.pages.rows import Thread
from sessions_app.templatetags.prose import markdown


@dataclass
class Viewer:
    cookie: str
    session_name: str
    cursor: int
    _principal: Principal | None = None
    _reply: Unfinished | None = None
    _regions: str = ""

    def open_thread(self) -> Thread:
        """Ask afresh who this is, since they may have signed out or lost a role meanwhile."""
        request = HttpRequest()
        request.session = import_module(settings.SESSION_ENGINE).SessionStore(self.cookie)
        user = auth.get_user(request)
        if not isinstance(user, User):
            raise Forbidden("Nobody is signed in.")
        principal = Principal.of(user)
        if self._principal not in (None, principal):
            raise Forbidden("The page was drawn for other rights than its reader has now.")
        self._principal = principal
        session = principal.session(self.session_name)
        return Thread(principal, session, session.last_seq)

    def catch_up(self, *, thorough: bool) -> dict[str, Any]:
        """The next message. A `thorough` one also looks for changes that the log does not show."""
        thread = self.open_thread()
        if thread.head < self.cursor:
            raise Forbidden("The page has read past the end of this log.")
        message: dict[str, Any] = {"cursor": thread.head}

        if thread.head > self.cursor:
            if is_redacted_since(thread.session, self.cursor):
                raise Forbidden("Some of what the page shows has been redacted.")
            pieces = paging.news(thread, self.cursor)
            page = {"session": thread.session, "principal": thread.principal, "pieces": pieces}
            message["pieces"] = render_to_string("thread/pieces.html", page)
        if thread.head > self.cursor or thorough:
            regions = render_to_string("thread/regions.html", overview(thread))
            if regions != self._regions:
                message["regions"] = self._regions = regions
        may_watch = thread.principal.may_read("ASSISTANT_MSG")
        if (reply := unfinished(thread.session.pk) if may_watch else None) is not self._reply:
            message["provisional"] = markdown(reply.text) if reply else ""

        self.cursor, self._reply = thread.head, reply
        return message
