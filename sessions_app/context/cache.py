"""Keeps what a session's latest context was made from, so that the next costs what is new."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from sessions_app.context.projection import Memo
from sessions_app.context.window import Window, load_window, recent_events
from sessions_app.log.payloads import CHECKPOINT
from sessions_app.log.read import read_events
from sessions_app.log.session_cache import SessionCache, chars_of
from sessions_app.log.tail_cache import TailCache
from sessions_app.models import Session


@dataclass
class _Latest:
    window: Window | None = None
    """Without its recent events, which are in `tail`."""
    tail: TailCache = field(default_factory=TailCache)
    memo: Memo = field(default_factory=Memo)


contexts = SessionCache[_Latest](32_000_000)
"""Room for a hundred full contexts."""


@contextmanager
def cached_window(session: Session, head: int) -> Iterator[tuple[Window, Memo]]:
    """Lend the window at the session's newest event, and the memo of its last projection."""
    shelf = contexts.of(session)
    latest = shelf.take() or _Latest()
    window = _extended(session, latest.window, head) or load_window(session, head)
    latest.window = replace(window, recent=())
    recent = recent_events(session, head, window.checkpoint, latest.tail)
    yield replace(window, recent=recent), latest.memo
    shelf.put(latest, chars_of([*window.slotted, *window.unseen]) + latest.tail.chars)


def _extended(session: Session, window: Window | None, head: int) -> Window | None:
    """Add the slots that were filled since. None if there is a new checkpoint, or no telling."""
    known = [*filter(None, [window.checkpoint]), *window.slotted[-1:]] if window else []
    if not (window and known):
        return None
    newest = max(known, key=lambda event: event.seq)
    since = list(read_events(session, newest.seq - 1, head, slot__isnull=False))
    if not since or since.pop(0).event_id != newest.event_id:
        return None
    if any(event.slot == CHECKPOINT for event in since):
        return None
    return replace(window, at=head, slotted=[*window.slotted, *since])
