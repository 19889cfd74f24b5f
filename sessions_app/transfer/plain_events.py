"""Events without a chain: as the API takes or serves them, in snake_case or camelCase."""

from hashlib import sha256

from sessions_app.errors import Invalid
from sessions_app.llm.protocols.chat_completions.parse import NOT_KEPT
from sessions_app.log.files.scratch import Scratch
from sessions_app.log.registry import PAYLOAD_TYPES
from sessions_app.log.schemas import PostedEvent
from sessions_app.transfer.staging import StagedSession
from sessions_app.transfer.validate import Envelope, EventValidator
from sessions_app.values import JsonObject, dumps, storable

SESSION_KEYS = ("session", "session_id", "sessionId")


def session_of(record: JsonObject) -> str:
    """What groups the events of one file into sessions, if anything does."""
    return next((str(record[key]) for key in SESSION_KEYS if record.get(key) is not None), "")


class PlainSession:
    def __init__(self, first: JsonObject, scratch: Scratch, *, label: str, actor: str) -> None:
        # Named after its first event, so that a file which has grown extends the same session.
        name = f"events-{_digest(first)[:16]}"
        self.arrival = StagedSession(scratch, name, f"{label} {session_of(first)}")
        self._validator = EventValidator(self.arrival, is_exact=False)
        self._actor = actor

    def read(self, record: JsonObject) -> None:
        given = {key: _cleaned(key, value) for key, value in record.items()}
        posted = PostedEvent.model_validate(
            {key: value for key, value in given.items() if key not in SESSION_KEYS}
        )
        seq, events = len(self.arrival.events) + 1, self.arrival.events
        if posted.event_id:
            said = _digest([posted.event_id, posted.event_type, posted.payload])
            if self.arrival.scratch.count(f"{events.number} said {said}") > 1:
                self.arrival.notes["An event that repeats an earlier one was stored once."] += 1
                return
        if given.get("seq") not in (None, seq) and posted.payload.keys() & {"built_at", "through"}:
            raise Invalid("This event refers to others by `seq`, so none before it may be missing")

        known = PAYLOAD_TYPES.get(posted.event_type)
        if known is None:
            self.arrival.notes[f"The unknown type {posted.event_type[:64]} is shown as JSON."] += 1
        envelope = Envelope(
            event_id=posted.event_id or f"{self.arrival.name}-{seq}",
            event_type=posted.event_type,
            version=given.get("version") or (known.version if known else 1),
            actor=given.get("actor") or self._actor,
            caused_by=given.get("caused_by"),
            correlation_id=posted.metadata.correlation_id,
            retry_count=posted.metadata.retry_count,
            run_id=posted.run_id,
            occurred_at=posted.timestamp,
        )
        self._validator.admit(envelope, self._without_absent_images(posted))

    def _without_absent_images(self, posted: PostedEvent) -> JsonObject:
        """The API serves an image's digest, but not the image."""
        match posted.event_type, posted.payload:
            case "USER_MSG" | "OBSERVATION" | "TOOL_RESULT", {
                "text": str(text),
                "images": list(images),
            }:
                kept = [image for image in images if isinstance(image, dict) and image.get("data")]
                if absent := len(images) - len(kept):
                    self.arrival.notes["An image without `data` was not kept."] += absent
                    text += f"\n[An image {NOT_KEPT}" * absent
                return posted.payload | {"text": text, "images": kept}
        return posted.payload


def _cleaned(key: str, value: object) -> object:
    if value == "":
        return None
    is_numbered = type(value) is int and key.lower().endswith("id")
    return str(value) if is_numbered else storable(value)


def _digest(value: object) -> str:
    return sha256(dumps(storable(value, depth=-1)).encode()).hexdigest()
