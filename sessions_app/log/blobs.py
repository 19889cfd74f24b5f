"""Content-addressed storage for what is too large to keep in a row."""

from dataclasses import replace
from hashlib import sha256

from django.core.files.base import ContentFile
from django.core.files.storage import storages

from sessions_app.errors import NotFound, Refusal
from sessions_app.log.event import Event
from sessions_app.log.payloads import UserMsg


class BlobUnreadable(Refusal):
    status = 503


def _name(digest: str) -> str:
    return f"{digest[:2]}/{digest}"


def put(content: bytes) -> str:
    digest = sha256(content).hexdigest()
    if not exists(digest):
        storages["blobs"].save(_name(digest), ContentFile(content))
    return digest


def exists(digest: str) -> bool:
    return storages["blobs"].exists(_name(digest))


def get(digest: str) -> bytes:
    try:
        with storages["blobs"].open(_name(digest)) as file:
            content: bytes = file.read()
    except OSError as error:
        raise BlobUnreadable(f"Blob {digest} cannot be read: {error.strerror}.") from error
    if sha256(content).hexdigest() != digest:
        raise BlobUnreadable(f"Blob {digest} has been altered.")
    return content


def pointed_to_by(event: Event) -> set[str]:
    if '"sha256"' not in event.stored:
        return set()
    images = event.body.images if isinstance(event.body, UserMsg) else ()
    return {image.sha256 for image in images} | ({event.blob["sha256"]} if event.blob else set())


def image_of(event: Event, index: int) -> tuple[bytes, str]:
    """The content and media type of one of a message's images."""
    if not isinstance(event.body, UserMsg) or not 0 <= index < len(event.body.images):
        raise NotFound(f"Event {event.seq} has no image {index}.")
    image = event.body.images[index]
    return get(image.sha256), image.media_type


def whole(event: Event) -> Event:
    """The event with its whole payload in place of an excerpt."""
    if event.blob is None:
        return event
    return replace(event, stored=get(event.blob["sha256"]).decode())
