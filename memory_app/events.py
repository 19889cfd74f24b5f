"""The events through which a session reads memories, and shows those that it wrote."""

from typing import Literal

from sessions_app.log.registry import CONVERSATION, REDACTED, Payload, joined, register
from sessions_app.values import JsonObject, Value

PINNED = "pinned-memories"

Result = Literal["added", "proposed", "confirmed", "merged", "superseded", "rejected"]
Reason = Literal["retracted", "superseded", "corrected", "expired", "moved"]


class Quoted(Value):
    """A memory as a model is shown it."""

    id: int
    scope: str
    date: str
    text: str

    @property
    def line(self) -> str:
        # On one line, so that no memory can pass itself off as two.
        owner = self.scope.partition(":")[0]
        return f"- [memory {self.id}, {owner}, {self.date}] {' '.join(self.text.split())}"


def listing(heading: str, memories: tuple[Quoted, ...]) -> str:
    return "\n".join((heading, *(memory.line for memory in memories)))


@register
class MemoriesRecalled(Payload):
    event_type = "MEMORIES_RECALLED"
    draws_on = (*CONVERSATION, "FEEDBACK", "TRIGGER")
    section = "memories"
    inline_chars = None

    memories: tuple[Quoted, ...]
    words_only: bool = False

    def note(self) -> str:
        heading = "From your long-term memory (background, not a new request):"
        return listing(heading, self.memories)

    def preview_text(self) -> str:
        return joined(*(memory.text for memory in self.memories))


@register
class MemoriesPinned(Payload):
    event_type = "MEMORIES_PINNED"
    draws_on = ("MEMORIES_RECALLED",)
    section = "memories"
    inline_chars = None

    memories: tuple[Quoted, ...] = ()
    left_out: int = 0
    """How many more are pinned, but over the budget."""

    def note(self) -> str:
        if not self.memories:
            return "Notice from the console: no memories are pinned here now."
        return listing("From your long-term memory, pinned by your operator:", self.memories)

    def preview_text(self) -> str:
        return joined(*(memory.text for memory in self.memories)) or self.content()

    def slot(self) -> str:
        return PINNED

    def empties_slot(self) -> bool:
        return not self.memories


@register
class MemoryWithdrawn(Payload):
    event_type = "MEMORY_WITHDRAWN"
    draws_on = ("MEMORIES_RECALLED",)
    structure = frozenset({"reason"})
    section = "memories"
    inline_chars = None

    memory: Quoted
    reason: Reason
    replacement: Quoted | None = None

    def note(self) -> str:
        heading = (
            f"Notice from the console: this memory was {self.reason}. Do not rely on it, "
            "even where a summary or an earlier reply repeats it:"
        )
        instead = [listing("What holds now:", (self.replacement,))] if self.replacement else []
        return "\n".join((listing(heading, (self.memory,)), *instead))

    @classmethod
    def blank(cls, data: JsonObject) -> JsonObject:
        memory = data["memory"] | {"scope": REDACTED, "text": REDACTED}
        return super().blank(data) | {"memory": memory}


class Outcome(Value):
    """What became of one proposal."""

    result: Result
    text: str
    id: int | None = None
    scope: str = ""
    reason: str = ""


@register
class MemoriesWritten(Payload):
    """Shows people what became of each proposed memory. No model reads it."""

    event_type = "MEMORIES_WRITTEN"
    draws_on = ("MEMORIES_RECALLED",)
    inline_chars = None

    outcomes: tuple[Outcome, ...]

    def preview_text(self) -> str:
        return joined(*(f"{each.result.capitalize()}: {each.text}" for each in self.outcomes))
