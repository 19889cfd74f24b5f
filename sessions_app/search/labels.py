"""What an event can be found by apart from its words: its place, its type and a few facts."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import islice

from sessions_app.access.event_types import also_needed_for
from sessions_app.log.event import Event
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.log.read import read_backwards
from sessions_app.log.tool_errors import tool_failed
from sessions_app.models import Session

FACTS = {
    "status:failed": "Runs that failed",
    "status:cancelled": "Runs that were cancelled",
    "status:done": "Runs that finished",
    "verdict:hold": "Verdict: hold",
    "verdict:act": "Verdict: act",
    "verdict:escalate": "Verdict: escalate",
    "verdict:flagged": "Flagged verdicts",
    "result:error": "Results that are errors",
    "result:failed": "Tools that ran and failed",
    "result:refused": "Calls that were not run",
    "result:unknown": "Unknown outcomes",
    "rule:hit": "A rule denied or asked",
    "rule:denied": "A rule denied",
    "rule:asked": "A rule asked",
    "observation:failed": "Observations that failed",
    "model:failed": "Model calls that failed",
}
OPEN_FACTS = ("tool", "purpose")
"""These take any value, as in `tool:get_status`."""
DRAWS_ON = {"tool": "TOOL_CALL", "verdict": "TOOL_CALL"}
"""A result does not hold its tool's name, so finding it by that name tells of the call."""
CALLS_LOOKED_AT = 256


@lru_cache(maxsize=4096)
def label(name: str, value: object) -> str:
    """Make the index term for a label. It is a digest, so any value fits and no text matches it."""
    text = f"{name}:{value}".encode(errors="replace")
    return "@" + blake2b(text, digest_size=7).hexdigest()


class Labeller:
    """Labels a session's events. Given them in order, it seldom has to look a call up."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._place = {label("session", session.pk), label("agent", session.agent)}
        self._tools: dict[str, str] = {}

    def labels(self, event: Event) -> frozenset[str]:
        needed: Collection[str] = also_needed_for(event)
        return frozenset(
            (
                *self._place,
                label("type", event.event_type),
                label("origin", event.origin),
                *(label("needs", event_type) for event_type in needed),
                *(label("fact", fact) for fact in self._facts(event)),
            )
        )

    def _facts(self, event: Event) -> Iterator[str]:
        match event.event_type, event.payload if event.body else {}:
            case "MODEL_CALL", {"purpose": purpose} as call:
                yield f"purpose:{purpose}"
                if call.get("error"):
                    yield "model:failed"
            case "RUN_ENDED", {"status": status} as ending:
                yield f"status:{status}"
                if verdict := ending.get("verdict"):
                    yield f"verdict:{verdict['verdict']}"
                if ending.get("flag"):
                    yield "verdict:flagged"
            case "OBSERVATION", {"is_error": True}:
                yield "observation:failed"
            case "TOOL_CALL", {"call_id": call_id, "name": name}:
                self._tools[call_id] = name
                yield f"tool:{name}"
            case "TOOL_RESULT", {"call_id": call_id} as result:
                yield f"tool:{self._tools.pop(call_id, None) or self._tool_before(event)}"
                if tool_failed(event):
                    yield from ("result:error", "result:failed")
                elif result.get("is_error"):
                    yield "result:error"
                if outcome := result.get("outcome"):
                    yield f"result:{outcome}"
                if result.get("rules"):
                    yield from ("rule:denied", "rule:hit")
            case "APPROVAL_REQUESTED", {"tool": tool} as request:
                yield f"tool:{tool}"
                if request.get("rules"):
                    yield from ("rule:asked", "rule:hit")

    def _tool_before(self, result: Event) -> str:
        # An agent's own search indexes too, and must not wait on the archive.
        """Find the name of a result's tool, by reading back to its call."""
        archived = None if isinstance(result, ArchivedEvent) else False
        after = max(result.seq - 4 * CALLS_LOOKED_AT, 0)
        calls = read_backwards(
            self._session,
            result.seq,
            after,
            page_size=16,
            event_type="TOOL_CALL",
            archived=archived,
        )
        for call in islice(calls, CALLS_LOOKED_AT):
            if call.payload.get("call_id") == result.payload["call_id"]:
                return str(call.payload.get("name"))
        return ""
