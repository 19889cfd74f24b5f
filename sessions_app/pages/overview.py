"""What stands around a thread: the context's size, the standing orders and the working state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sessions_app.context.derive import derive_context, now_in_force
from sessions_app.context.projection import Context, ContextTooLarge
from sessions_app.log.payloads import Feedback
from sessions_app.pages.review_panel import ReviewPanel
from sessions_app.pages.rows import Thread

SECTION_NAMES = {
    "instructions": "Instructions",
    "tools": "Tools",
    "summary": "Summary",
    "orders": "Standing orders",
    "state": "Working state",
    "memories": "Memories",
    "history": "History",
}


@dataclass(frozen=True)
class Section:
    key: str
    name: str
    tokens: int
    start: float
    width: float
    """With `start`, its place on the bar, in per cent of the cap."""


@dataclass(frozen=True)
class Gauge:
    """The context bar."""

    context: Context

    @property
    def threshold(self) -> float:
        limits = self.context.limits
        return round(100 * limits.summarize_at / limits.max_tokens, 2)

    @cached_property
    def sections(self) -> list[Section]:
        """The estimates by section, drawn to add up to the context's best known size."""
        counts = self.context.tokens_by_section()
        fill = 100 * self.context.tokens / self.context.limits.max_tokens
        scale = fill / max(sum(counts.values()), 1)
        sections, start = [], 0.0
        for key in dict.fromkeys([*SECTION_NAMES, *counts]):
            if tokens := counts.get(key):
                name = SECTION_NAMES.get(key, key.capitalize())
                sections.append(
                    Section(key, name, tokens, round(start, 2), round(tokens * scale, 2))
                )
                start += tokens * scale
        return sections


def measure(thread: Thread, at: int) -> dict[str, Any]:
    """The context at an event, as a `gauge`, or else the reason why there is none."""
    try:
        return {"gauge": Gauge(derive_context(thread.session, at))}
    except ContextTooLarge as refusal:
        return {"too_large": str(refusal)}


def overview(thread: Thread, size: dict[str, Any] | None = None) -> dict[str, Any]:
    """The values for what surrounds a thread. Pass `size` if the head is measured already."""
    in_force = thread.principal.visible(thread.session, now_in_force(thread.session).values())
    return (size or measure(thread, thread.head)) | {
        "session": thread.session,
        "principal": thread.principal,
        "head": thread.head,
        "review": ReviewPanel.of(thread.principal, thread.session),
        "orders": [event for event in in_force if isinstance(event.body, Feedback)],
        "state": next((event for event in in_force if event.slot == "state"), None),
    }
