"""Replies that a model is still writing: the one thing on screen that is not in the log.

A worker only leaves its latest text here. The watcher looks a few times a second, so masking and
drawing are paid for at that rate, and only while someone is watching.
"""

from dataclasses import dataclass
from functools import cached_property

from sessions_app.log.canonical import well_formed
from sessions_app.log.masking import mask_unfinished
from sessions_app.models import Session

SHOWN_CHARS = 8_000


@dataclass(eq=False)
class Unfinished:
    _unmasked: str

    @cached_property
    def text(self) -> str:
        """The end of the reply. All of it is masked first, since a cut could split a secret."""
        masked = mask_unfinished(well_formed(self._unmasked))
        return masked if len(masked) <= SHOWN_CHARS else "… " + masked[-SHOWN_CHARS:]


_replies: dict[int, Unfinished] = {}


def publish(session: Session, text: str) -> None:
    """Offer the whole reply so far, or "" once the call has ended."""
    if text:
        _replies[session.pk] = Unfinished(text)
    else:
        _replies.pop(session.pk, None)


def unfinished(session_id: int) -> Unfinished | None:
    return _replies.get(session_id)
