"""An event's whole text, and the passages that it is indexed in."""

import json
import logging
import re
from collections.abc import Iterator

from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.files.stores import Damaged
from sessions_app.values import well_formed

logger = logging.getLogger(__name__)

# Up to 1,000 characters, ending where no word or identifier is cut, if there is such a place.
_PASSAGE = re.compile(r'.{1,1000}\Z|.{500,1000}(?<=[\s,;"<>&|。，、])|.{1000}', re.DOTALL)
_OPENS_AS_JSON = re.compile(r'\s*(?:\S{1,500} )?[\[{][\s\[{]*"')
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def whole_text(event: Event) -> str:
    """The event's full text, with JSON's escapes decoded so that they do not join two words."""
    try:
        event = blobs.whole(event)
    except Damaged as error:
        logger.warning("Search has only an excerpt of event %s. %s", event.event_id, error)
    text = event.body.content() if event.body else event.stored
    if _OPENS_AS_JSON.match(text):
        return well_formed(_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text))
    return text


def passages(text: str) -> Iterator[str]:
    """Split `text` into passages of up to 1,000 characters, which add up to it."""
    return (passage[0] for passage in _PASSAGE.finditer(text))
