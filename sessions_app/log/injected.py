"""Tells a person's own words from the text that a coding agent adds to their message."""

import re
from contextlib import suppress
from dataclasses import dataclass

from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.files.stores import Unreadable

TAGS = (
    *("system-reminder", "local-command-caveat", "ide_opened_file", "ide_selection"),
    *("environment_context", "user_instructions", "INSTRUCTIONS", "turn_aborted"),
)
MAX_READ_BYTES = 1_000_000

# An unclosed tag takes the rest, so that the search stays linear.
_BLOCK = re.compile(
    rf"^(?:# AGENTS\.md instructions[^\n]{{0,500}}\n+)?<({'|'.join(TAGS)})>(.*?)(</\1>|\Z)",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class UserText:
    own: str
    added: str = ""
    tags: tuple[str, ...] = ()


def split_user_text(event: Event) -> UserText:
    """Split a user message. A long one is read whole, since its excerpt may lack the own words."""
    text = event.payload["text"]
    if event.blob and event.blob["size"] <= MAX_READ_BYTES and _BLOCK.search(text):
        with suppress(Unreadable):
            text = blobs.whole(event).payload["text"]
    return split_text(text)


def split_text(text: str) -> UserText:
    if not (blocks := [found for found in _BLOCK.finditer(text) if found[3]]):
        return UserText(text)
    own = _BLOCK.sub(lambda found: "" if found[3] else found[0], text).strip()
    tags = tuple(dict.fromkeys(found[1] for found in blocks))
    return UserText(own, "\n\n".join(found[0] for found in blocks), tags)
