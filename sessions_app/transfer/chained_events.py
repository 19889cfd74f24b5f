"""The lossless format: a line for each event, in the API's form, with its place in the chain."""

from base64 import b64decode, b64encode
from collections.abc import Iterator
from hashlib import sha256
from typing import Annotated, Any

import orjson
from pydantic import AwareDatetime, BaseModel, Field

from sessions_app.access.policy import Principal
from sessions_app.actions.sessions import check_name
from sessions_app.errors import Conflict, Invalid
from sessions_app.log import chain
from sessions_app.log.event import BLOB_KEY, Event, Origin
from sessions_app.log.files import blobs
from sessions_app.log.files.scratch import Scratch
from sessions_app.log.packing import EXCERPT_GAP
from sessions_app.log.payloads.conversation import images_in
from sessions_app.log.schemas import Metadata, served
from sessions_app.log.tombstones import PayloadCheck, is_redacted_since
from sessions_app.log.verify import read_links
from sessions_app.log.withheld import Withheld
from sessions_app.models import Session
from sessions_app.transfer.staging import StagedSession, as_user
from sessions_app.transfer.validate import Envelope, EventValidator, Nanoseconds
from sessions_app.values import JsonObject, dumps, storable

FORMAT = 1
CHANGED = (
    "An event was stored differently here, as when a secret is masked, so the requests that "
    "follow it cannot be rebuilt."
)

Hex = Annotated[str, Field(pattern=r"^([0-9a-f]{2}){0,32}$")]


def write(principal: Principal, session: Session) -> Iterator[str]:
    """Yield a line for each event. The first, even of an empty session, has its attributes."""
    opening: JsonObject = {"about": _about(session)}
    for stored, salt, digest, link in read_links(session):
        [event] = principal.visible(session, [stored])
        if isinstance(event, Withheld):
            salt = digest = b""  # With these, the payload could be guessed.
        line = {"session": session.name} | dict(served(blobs.whole(event))) | _blobs_of(event)
        proof = {"salt": salt.hex(), "digest": digest.hex(), "hash": link.hex()}
        yield dumps(line | {"slot": event.slot} | proof | opening) + "\n"
        opening = {}
    if is_redacted_since(session, session.last_seq):
        raise Conflict(
            f"Events of {session.name} were redacted during the export. Export again.",
            code="redacted_meanwhile",
        )
    if opening:
        yield dumps({"session": session.name} | opening) + "\n"


def _about(session: Session) -> JsonObject:
    return {
        "format": FORMAT,
        "title": session.title,
        "agent": session.agent,
        "user": session.user,
        "model": session.model,
        "paused": session.paused,
        "created_at": session.created_at,
        "forked_from": session.forked_from.name if session.forked_from else None,
        "forked_at": session.forked_at,
        "last_seq": session.last_seq,
        "last_hash": bytes(session.last_hash).hex(),
    }


def _blobs_of(event: Event) -> JsonObject:
    fields: JsonObject = {"blob": event.blob, "excerpt": event.payload} if event.blob else {}
    if images := images_in(event.body):
        digests = (image.sha256 for image in images)
        fields["images"] = {digest: b64encode(blobs.get(digest)).decode() for digest in digests}
    return fields


def is_chained(record: JsonObject) -> bool:
    return "session" in record and not record.keys().isdisjoint(("hash", "about"))


class About(BaseModel):
    format: int = Field(ge=1, le=FORMAT)
    title: str
    agent: str
    user: str
    paused: bool
    created_at: AwareDatetime
    last_seq: int = Field(ge=0)
    last_hash: Hex


class ChainedLine(BaseModel):
    seq: int = Field(ge=1, lt=2**63)
    timestamp: Nanoseconds
    occurred_at: Nanoseconds | None = None
    origin: Origin
    metadata: Metadata
    payload: JsonObject
    excerpt: JsonObject | None = None
    """What the event's row holds, and the chain covers, when the payload is in a blob."""
    images: dict[str, str] = {}
    salt: Hex
    digest: Hex
    hash: Hex


class ChainedSession:
    """Reads the lines of one session, and checks each against the chain."""

    def __init__(self, first: JsonObject, scratch: Scratch, *, agent: str = "") -> None:
        name = str(first["session"])
        check_name(name)
        if "about" not in first:
            raise Invalid(f"The first line of the session {name} is missing")
        self._about = about = About.model_validate(storable(first["about"]))
        if not 1970 <= about.created_at.year <= 9998:
            raise Invalid("created_at: Expected a time from 1970 to 9998")
        self.arrival = StagedSession(
            scratch,
            # An agent's main session bears its name, which must stay free for the agent.
            name=f"{name[:100]}-imported" if name == about.agent else name,
            title=about.title,
            user=as_user(about.user),
            paused=about.paused and not agent,
            agent=agent,
            created_at=about.created_at,
        )
        if about.agent and not agent:
            self.arrival.notes["A session of an agent was imported without its agent."] += 1
        self._validator = EventValidator(self.arrival, is_exact=True)
        self._hash = b""
        self._payloads = PayloadCheck()

    def read(self, record: JsonObject) -> None:
        if record.get("withheld"):
            raise Invalid("This export has placeholders for events that its maker could not read")
        if not self._about.last_seq and "event_type" not in record:
            return
        record = storable(record, depth=-8)  # A payload's own limit on depth comes later.
        line = ChainedLine.model_validate(record)
        envelope = Envelope.model_validate(record | dict(line.metadata))
        source = Event(
            line.seq,
            timestamp=line.timestamp,
            origin=line.origin,
            stored=dumps(line.excerpt or line.payload),
            **dict(envelope),
        )
        self._check(source, line)

        envelope.occurred_at = line.occurred_at or line.timestamp
        was_exact = self._validator.is_exact
        event = self._validator.admit(envelope, _with_images(line), _inline_chars(source))
        if was_exact and (event.stored, event.tokens) != (source.stored, source.tokens):
            self._validator.is_exact = False
            self.arrival.notes[CHANGED] += 1

    def finish(self) -> None:
        last = len(self.arrival.events)
        if last < self._about.last_seq:
            raise Invalid(f"The session ends at event {last:,} of {self._about.last_seq:,}")
        if (last, self._hash.hex()) != (self._about.last_seq, self._about.last_hash):
            raise Invalid(f"Event {last:,} is not the one that the first line names as the last")
        if seq := self._payloads.first_unrecorded():
            raise Invalid(f"Event {seq:,} was erased or altered, and no redaction records that")

    def _check(self, source: Event, line: ChainedLine) -> None:
        expected, digest = len(self.arrival.events) + 1, bytes.fromhex(line.digest)
        if source.seq != expected:
            raise Invalid(f"Event {expected} should be here, not event {source.seq}")
        self._hash = chain.link(self._hash, chain.envelope(source), digest)
        if self._hash.hex() != line.hash:
            raise Invalid(f"Event {source.seq} was altered: it does not follow the one before it")
        is_intact = self._payloads.accepts(source, bytes.fromhex(line.salt), digest)
        if line.excerpt:
            whole = orjson.dumps(line.payload)
            pointer = {"sha256": sha256(whole).hexdigest(), "size": len(whole)}
            is_intact = is_intact and line.excerpt.get(BLOB_KEY) == pointer
        if not is_intact:
            raise Invalid(f"Event {source.seq} has an altered payload, or reordered keys")
        for name, data in line.images.items():
            if _digest_of_image(data) != name:
                raise Invalid(f"Event {source.seq} has an altered image")


def _digest_of_image(data: str) -> str | None:
    try:
        return sha256(b64decode(data, validate=True)).hexdigest()
    except ValueError:
        return None


def _with_images(line: ChainedLine) -> JsonObject:
    def filled(image: Any) -> Any:
        match image:
            case {"sha256": str(digest)} if digest in line.images:
                return image | {"data": line.images[digest]}
        return image

    images = line.payload.get("images")
    if not isinstance(images, list):
        return line.payload
    return line.payload | {"images": [filled(image) for image in images]}


def _inline_chars(source: Event) -> int:
    """The limit that the source packed the event with, which an agent's settings can raise."""
    if not source.blob:
        return len(source.stored)
    fields = (v.get("clipped") if isinstance(v, dict) else v for v in source.payload.values())
    return max(
        (len(text) for text in fields if isinstance(text, str) and EXCERPT_GAP in text), default=0
    )
