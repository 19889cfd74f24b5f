"""Replies that a model is still writing: the one thing on screen that is not in the log.

A worker only leaves its latest text here. The watcher and the relay look a few times a second, so
masking and drawing are paid for at that rate, and not for each token.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from sessions_app.masking.mask import mask_unfinished
from sessions_app.models import Session
from sessions_app.values import well_formed

SHOWN_CHARS = 8_000
SILENCE_SECONDS = 4
"""After so long without news of it, another process's reply is no longer shown."""


@dataclass(eq=False)
class Unfinished:
    _masked: Callable[[], str]

    @cached_property
    def text(self) -> str:
        return self._masked()


_written: dict[int, Unfinished] = {}
_heard: dict[int, tuple[Unfinished, float]] = {}


def publish(session: Session, text: str) -> None:
    """Publish the whole reply so far, or "" once the call has ended."""
    if text:
        _written[session.pk] = Unfinished(lambda: _masked_end(text))
    else:
        _written.pop(session.pk, None)


def unfinished(session_id: int) -> Unfinished | None:
    heard, until = _heard.get(session_id, (None, 0.0))
    return _written.get(session_id) or (heard if time.monotonic() < until else None)


def written_here() -> dict[int, Unfinished]:
    return _written.copy()


def hear(texts: Mapping[int, str]) -> None:
    """Take in what the relay brings: masked text, by session."""
    now = time.monotonic()
    for session_id, text in texts.items():
        reply, _ = _heard.get(session_id, (None, 0.0))
        if reply is None or reply.text != text:
            reply = Unfinished(text.__str__)
        _heard[session_id] = (reply, now + SILENCE_SECONDS if text else now)
    for session_id in [pk for pk, (_, until) in _heard.items() if until <= now]:
        del _heard[session_id]


def _masked_end(text: str) -> str:
    """The end of a reply, masked. All of it is masked first, since a cut could split a secret."""
    masked = mask_unfinished(well_formed(text))
    return masked if len(masked) <= SHOWN_CHARS else "… " + masked[-SHOWN_CHARS:]
