"""Content-addressed storage for what is too large to keep in a row."""

import gzip
import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256

from django.db import transaction

from sessions_app.errors import Conflict, NotFound
from sessions_app.log.event import Event
from sessions_app.log.files.orphans import mark_for_deletion
from sessions_app.log.files.stores import ARCHIVE, BLOBS, Damaged
from sessions_app.log.payloads.conversation import images_in
from sessions_app.models import Blob, BlobReference


class Removed(Conflict):
    """Blobs left blob storage between being put there and being referred to."""

    code = "redacted_meanwhile"

    def __init__(self, digests: Collection[str]) -> None:
        super().__init__("A large payload of these events was redacted meanwhile. Try again.")
        self.digests = digests


def file_name(digest: str, generation: int) -> str:
    return f"{digest[:2]}/{digest}" + (f".{generation}" if generation else "")


def put(content: bytes) -> str:
    digest = sha256(content).hexdigest()
    blob = _find(digest)
    if not BLOBS.exists(name := file_name(digest, blob.generation)):
        BLOBS.write(name, content)
    if blob.removed:
        with transaction.atomic():
            [now] = lock([digest])
            if now.removed and now.generation == blob.generation:
                _leave_archive(now)
                now.removed = False
                now.save()
    return digest


def exists(digest: str) -> bool:
    blob = _find(digest)
    if blob.removed:
        return bool(blob.archived_as)
    return BLOBS.exists(file_name(digest, blob.generation))


def get(digest: str) -> bytes:
    content = _read(_find(digest))
    if content is None:
        content = _read(_find(digest))  # It may just have moved between the stores.
    if content is None:
        raise Damaged(f"Blob {digest} is missing.")
    if sha256(content).hexdigest() != digest:
        raise Damaged(f"Blob {digest} has been altered.")
    return content


def bring_back(digests: Iterable[str]) -> None:
    """Return to blob storage those that are in the archive."""
    for digest in digests:
        if _find(digest).archived_as:
            put(get(digest))


def refer(references: Sequence[BlobReference]) -> None:
    """Record that events point to blobs, in the transaction that stores the events."""
    if removed := [blob.sha256 for blob in lock({r.sha256 for r in references}) if blob.removed]:
        raise Removed(removed)
    BlobReference.objects.bulk_create(references)


def drop_unreferenced(digests: Collection[str]) -> None:
    """Mark for deletion the blobs that no event points to, in the caller's transaction."""
    for blob in lock(digests):
        if not BlobReference.objects.filter(sha256=blob.sha256).exists():
            remove(blob)


def remove(blob: Blob, archived_as: str = "") -> None:
    """Mark for deletion every copy of a blob that the caller has locked, but the one named."""
    # A slow `put` may have written an earlier generation after that was deleted.
    for generation in range(blob.generation + 1):
        mark_for_deletion(BLOBS, file_name(blob.sha256, generation))
    _leave_archive(blob)
    blob.generation, blob.removed, blob.archived_as = blob.generation + 1, True, archived_as
    blob.save()


def lock(digests: Collection[str]) -> list[Blob]:
    """Lock the blobs' rows until the transaction ends. Take the session's lock first."""
    ordered = sorted(digests)
    Blob.objects.bulk_create([Blob(digest) for digest in ordered], ignore_conflicts=True)
    return list(Blob.objects.select_for_update().filter(pk__in=ordered).order_by("pk"))


def _find(digest: str) -> Blob:
    return Blob.objects.filter(pk=digest).first() or Blob(digest)


def _read(blob: Blob) -> bytes | None:
    if not blob.removed:
        return BLOBS.read(file_name(blob.sha256, blob.generation))
    content = ARCHIVE.read(blob.archived_as) if blob.archived_as else None
    with suppress(OSError, EOFError, zlib.error):  # The digest will tell that it was altered.
        content = content and gzip.decompress(content)
    return content


def _leave_archive(blob: Blob) -> None:
    if blob.archived_as:
        mark_for_deletion(ARCHIVE, blob.archived_as)
        blob.archived_as = ""


def pointed_to_by(event: Event) -> set[str]:
    if '"sha256"' not in event.stored:
        return set()
    images = images_in(event.body)
    return {image.sha256 for image in images} | ({event.blob["sha256"]} if event.blob else set())


def image_of(event: Event, index: int) -> tuple[bytes, str]:
    """The content and media type of one of an event's images."""
    images = images_in(event.body)
    if not 0 <= index < len(images):
        raise NotFound(f"Event {event.seq} has no image {index}.")
    image = images[index]
    return get(image.sha256), image.media_type


def whole(event: Event) -> Event:
    """The event with its whole payload in place of an excerpt."""
    if event.blob is None:
        return event
    return replace(event, stored=get(event.blob["sha256"]).decode())
