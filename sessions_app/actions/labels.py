"""What people note about a whole session: its tags, and that they have read it."""

import re
from collections.abc import Collection

from sessions_app.errors import Invalid
from sessions_app.log.append import append, locked
from sessions_app.log.read import read_backwards
from sessions_app.log.registry import Payload, register
from sessions_app.masking.mask import mask_text
from sessions_app.models import Session

MAX_TAGS, MAX_TAG_CHARS = 20, 40
_TAG = re.compile(rf"\w[\w .:/-]{{0,{MAX_TAG_CHARS - 1}}}")


@register
class Tagged(Payload):
    event_type = "TAGGED"
    spelled_out = frozenset({"tags"})
    private = True

    tags: tuple[str, ...] = ()
    """All that the session has from now on."""


@register
class Reviewed(Payload):
    event_type = "REVIEWED"
    structure = spelled_out = frozenset({"through"})
    private = True

    through: int = 0
    """The last event that the reader had on the screen. Zero takes the mark back."""


def change_tags(
    session: Session, *, add: Collection[str] = (), remove: Collection[str] = (), actor: str
) -> bool:
    """Add and remove tags, leaving the others alone. Return whether anything changed."""
    added = {_checked(tag) for tag in add}
    with locked(session):
        latest = read_backwards(session, session.last_seq, page_size=1, event_type="TAGGED")
        own = (event for event in latest if event.origin != "forked")
        before = next((set(event.as_a(Tagged).tags) for event in own), set())
        after = (before | added) - set(map(normal_tag, remove))
        if len(after) > MAX_TAGS:
            raise Invalid(f"A session may have at most {MAX_TAGS} tags.")
        if after != before:
            append(session, Tagged(tags=tuple(sorted(after))), actor=actor)
    return after != before


def mark_reviewed(session: Session, through: int, *, actor: str) -> None:
    """Log that a person has read up to this event. What comes later needs attention again."""
    if through > session.last_seq:
        raise Invalid(f"There is no event {through}: the session ends at {session.last_seq}.")
    append(session, Reviewed(through=through), actor=actor)


def normal_tag(tag: str) -> str:
    return " ".join(tag.lower().split())


def _checked(given: str) -> str:
    if not _TAG.fullmatch(tag := normal_tag(given)):
        raise Invalid(
            f"A tag has 1 to {MAX_TAG_CHARS} letters, digits, spaces or . _ - : / characters, "
            "and starts with a letter or digit."
        )
    if mask_text(given) != given:
        raise Invalid("A tag must not hold a credential.")
    return tag
