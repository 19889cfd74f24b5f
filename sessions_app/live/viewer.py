"""Open thread pages, and what each is missing. Pages with the same rights share one drawing."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from django.template.loader import render_to_string

from sessions_app.access.policy import Principal
from sessions_app.db.prepared import current
from sessions_app.errors import Forbidden, Refusal
from sessions_app.live.partial_replies import Unfinished, unfinished
from sessions_app.live.recheck_access import AccessSnapshot, SignIn
from sessions_app.log.tail_cache import TailCache
from sessions_app.log.tombstones import is_redacted_since
from sessions_app.models import Session
from sessions_app.pages import paging
from sessions_app.pages.overview import measure, overview
from sessions_app.pages.rows import Piece, Thread
from sessions_app.templatetags.prose import markdown

Message = dict[str, Any]


@dataclass(eq=False)
class Viewer:
    sign_in: SignIn
    session: Session
    cursor: int
    reply: Unfinished | None = None
    regions: str = ""

    @classmethod
    def admit(cls, cookie: str, session_name: str, cursor: int) -> "Viewer":
        sign_in = SignIn.of(cookie)
        return cls(sign_in, sign_in.principal.session(session_name), cursor)

    @cached_property
    def rights(self) -> Principal:
        """The principal without its name, so that nothing personal gets into a shared drawing."""
        return replace(self.sign_in.principal, actor="this user")


def catch_up(
    viewers: Collection[Viewer], tail: TailCache, *, regions: bool
) -> dict[Viewer, Message | Exception]:
    """For each viewer of one session, the next message, or why there will be no more."""
    moment = _Moment(next(iter(viewers)).session, tail)
    # Read after the head, so that nobody is sent what was logged after their rights ended.
    snapshot = AccessSnapshot([viewer.sign_in for viewer in viewers])
    messages: dict[Viewer, Message | Exception] = {}
    for viewer in viewers:
        try:
            viewer.sign_in.confirm(snapshot)
            messages[viewer] = moment.message_for(viewer, regions)
        except Refusal as refusal:
            messages[viewer] = refusal
    return messages


class _Moment:
    """A session as it stands. Each part is drawn once, for the first viewer who needs it."""

    def __init__(self, session: Session, tail: TailCache) -> None:
        self.session = current(Session, session.pk)
        self.tail = tail
        self.head = self.session.last_seq
        self.reply = unfinished(session.pk)
        self.is_renamed = self.session.name != session.name
        self._news: dict[object, list[Piece]] = {}
        self._size: dict[str, Any] = {}
        self._pieces = cache(self._draw_pieces)
        self._regions = cache(self._draw_regions)

    def message_for(self, viewer: Viewer, with_regions: bool) -> Message:
        if self.head < viewer.cursor or self.is_renamed:
            raise Forbidden(
                "The log is no longer the one that the page shows.", code="log_replaced"
            )
        message: Message = {"cursor": self.head}
        if self.head > viewer.cursor:
            message["pieces"] = self._pieces(viewer.rights, viewer.cursor)
        if with_regions and (regions := self._regions(viewer.rights)) != viewer.regions:
            message["regions"] = viewer.regions = regions
        reply = self.reply if viewer.rights.may_read("ASSISTANT_MSG") else None
        if reply is not viewer.reply:
            message["provisional"] = self._partial_reply if reply else ""
        viewer.cursor, viewer.reply = self.head, reply
        return message

    def _thread(self, rights: Principal) -> Thread:
        return Thread(rights, rights.shown(self.session), self.head, self.tail)

    def _draw_pieces(self, rights: Principal, cursor: int) -> str:
        if is_redacted_since(self.session, cursor):
            raise Forbidden(
                "Some of what the page shows has been redacted.", code="redacted_meanwhile"
            )
        thread = self._thread(rights)
        # A role decides which buttons a row has, but not which events it holds.
        if (sight := (rights.sight, cursor)) not in self._news:
            self._news[sight] = paging.news(thread, cursor)
        page = {"session": thread.session, "principal": rights, "pieces": self._news[sight]}
        return render_to_string("thread/pieces.html", page)

    def _draw_regions(self, rights: Principal) -> str:
        thread = self._thread(rights)
        self._size = self._size or measure(thread, self.head)
        return render_to_string("thread/regions.html", overview(thread, self._size))

    @cached_property
    def _partial_reply(self) -> str:
        return markdown(self.reply.text) if self.reply else ""
