"""From events to the context of one step. Pure: no clock, no database, no settings.

A context is the instructions, a *head* (the checkpoint, and what stays in force from before it)
and the *turns* since. While an *epoch* lasts, each request only adds to the one before. So the
provider's count of the latest, the *anchor*, is known, and only what came after it is estimated.

Any change to the output is a new `VERSION`, because past requests are rebuilt with this code and
checked against their hashes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sessions_app.context.entries import Entry, entry_for, remark, without_provider_data
from sessions_app.context.size import (
    Size,
    ratio_of,
    reported_input,
    size_of,
    size_of_frame,
    size_of_text,
    size_of_tools,
)
from sessions_app.context.turns import Turn, arrange, entries_of
from sessions_app.context.window import Window, covered_by, in_force
from sessions_app.errors import Conflict
from sessions_app.log.event import Event
from sessions_app.log.payloads import (
    CHECKPOINT,
    REDACTION,
    Checkpoint,
    ImagesDropped,
    Instructions,
    ModelCall,
    SealsDropped,
    SummaryRequested,
)
from sessions_app.log.payloads.conversation import images_in
from sessions_app.log.payloads.limits import Limits

VERSION = 1
_MARKS = {kind.event_type for kind in (SummaryRequested, ImagesDropped, SealsDropped)}
_NO_INSTRUCTIONS = Instructions(text="")


class ContextTooLarge(Conflict):
    """What can never be summarised is over the cap by itself."""

    code = "context_too_large"


@dataclass(frozen=True)
class Context:
    at: int
    instructions: Instructions
    checkpoint: Event | None
    head: list[Entry]
    turns: list[Turn]
    size: Size
    """`size.ceiling` is within the cap."""
    estimate: int
    """The size by our own count alone."""
    ratio: float
    """How many tokens the provider has lately counted for each one that we estimated."""
    anchored: bool
    """Whether `size` rests on a count that the provider reported in this epoch."""
    left_out: int
    """How many events neither fit nor are covered by the checkpoint."""
    summary_requested: bool

    @property
    def limits(self) -> Limits:
        return self.instructions.limits

    @property
    def tokens(self) -> int:
        return self.size.tokens

    @property
    def entries(self) -> list[Entry]:
        return self.head + entries_of(self.turns)

    def tokens_by_section(self) -> dict[str, int]:
        sections = Counter(
            instructions=size_of_text(self.instructions.text).tokens,
            tools=size_of_tools(self.instructions).tokens,
        )
        for entry in self.entries:
            sections[entry.section] += entry.tokens
        return dict(sections)


@dataclass
class Memo:
    """What one projection worked out that the next of the same session need not."""

    instructions: Instructions | None = None
    frame: Size = field(default_factory=Size)
    entries: dict[str, Entry] = field(default_factory=dict)
    """By event id, under these instructions' limits, and with their images."""


@dataclass
class _Recent:
    """What a walk back from the newest event found."""

    history: list[tuple[Event, Entry | None]] = field(default_factory=list)
    """Oldest first. An event that no model reads has no entry."""
    whole: bool = True
    """False if the walk passed the cap before it reached the checkpoint."""
    anchor: ModelCall | None = None
    ratio: float | None = None
    """None until the walk meets a step that the provider counted."""
    summary_requested: bool = False
    images_dropped_at: int = 0
    seals_dropped: bool = False

    def take_mark(self, event: Event, since: int) -> None:
        kind = type(event.body)
        if kind is SummaryRequested and event.seq > since:
            self.summary_requested = True
        if kind is ImagesDropped:
            self.images_dropped_at = self.images_dropped_at or event.seq
        if kind is SealsDropped:
            self.seals_dropped = True


def project(window: Window, memo: Memo | None = None) -> Context:
    setup = in_force(window.slotted).get("instructions")
    instructions = setup.as_a(Instructions) if setup else _NO_INSTRUCTIONS
    memo = memo or Memo()
    if memo.instructions is not instructions:
        memo.instructions, memo.frame, memo.entries = instructions, size_of_frame(instructions), {}
    limits, frame = instructions.limits, memo.frame
    epoch = _start_of_epoch(window, setup)

    recent = _read_recent(window, limits, memo, epoch, model_since=setup.seq if setup else 0)
    turns = arrange(recent.history, max(epoch, recent.images_dropped_at), recent.whole)
    ratio, left_out = recent.ratio or 1, 0
    if recent.whole:
        head = _head(window, limits, turns, left_out=0)
        entries = head + entries_of(turns)
        size = _measure(frame, entries, recent.anchor, ratio)
    if not recent.whole or size.ceiling > limits.max_tokens:
        head, turns, size, left_out = _newest_that_fit(window, limits, frame, turns, ratio)
        entries = head + entries_of(turns)

    return Context(
        at=window.at,
        instructions=instructions,
        checkpoint=window.checkpoint,
        head=head,
        turns=turns,
        size=size,
        estimate=frame.tokens + sum([entry.tokens for entry in entries]),
        ratio=ratio,
        anchored=recent.anchor is not None and not left_out,
        left_out=left_out,
        summary_requested=recent.summary_requested,
    )


def _start_of_epoch(window: Window, setup: Event | None) -> int:
    """The latest event that changed how a request begins, or what it had held."""
    redactions = (event for event in window.slotted if event.slot == REDACTION)
    return max((e.seq for e in (window.checkpoint, setup, *redactions) if e), default=0)


def _measure(frame: Size, entries: list[Entry], anchor: ModelCall | None, ratio: float) -> Size:
    if anchor is None:
        return (frame + size_of(entries)).times(ratio)
    reported = reported_input(anchor) or 0
    added = [entry for entry in entries if not entry.event or entry.event.seq > anchor.built_at]
    return Size(reported, reported) + size_of(added).times(ratio)


def _read_recent(
    window: Window, limits: Limits, memo: Memo, epoch: int, model_since: int
) -> _Recent:
    """Walk back from the newest event, until the checkpoint or until past the cap."""
    recent = _Recent()
    since = window.checkpoint.seq if window.checkpoint else 0
    slotted = {event.seq for event in window.slotted}
    room = limits.max_tokens
    known, memo.entries = memo.entries, {}

    for event in window.recent:
        # A checkpoint sweeps away what was retired or replaced before it, even in the kept turns.
        if event.slot and (event.slot == CHECKPOINT or event.seq not in slotted):
            continue
        if event.event_type == "MODEL_CALL":
            call = event.body if recent.ratio is None else None
            if isinstance(call, ModelCall) and reported_input(call):
                recent.ratio = ratio_of(call) if call.built_at >= model_since else 1
                recent.anchor = call if call.built_at >= epoch else None
            recent.history.append((event, None))
            continue
        if event.event_type in _MARKS:
            recent.take_mark(event, since)

        if recent.images_dropped_at and images_in(event.body):
            entry = entry_for(event, limits, pictures=False)
        elif entry := known.get(event.event_id) or entry_for(event, limits):
            memo.entries[event.event_id] = entry
        if entry and recent.seals_dropped:
            entry = without_provider_data(entry)
        recent.history.append((event, entry))
        # What the anchor's request held is known to fit, however large we would estimate it.
        if entry and not (recent.anchor and event.seq <= recent.anchor.built_at):
            room -= entry.ceiling
            if room < 0:
                recent.whole = False
                break

    recent.history.reverse()
    return recent


def _head(window: Window, limits: Limits, turns: Sequence[Turn], left_out: int) -> list[Entry]:
    """Build the head: the checkpoint, what is in force but not in `turns`, and unread input."""
    in_turns = {turn.first for turn in turns}
    carried = in_force(event for event in window.slotted if event.seq not in in_turns).values()
    events = [*([window.checkpoint] if window.checkpoint else []), *carried]
    head = [entry for event in events if (entry := entry_for(event, limits))]
    if window.checkpoint and window.unseen:
        room = window.checkpoint.as_a(Checkpoint).unseen_tokens
        unseen = (entry_for(event, limits, pictures=False, room=room) for event in window.unseen)
        head += filter(None, unseen)
    if left_out:
        head.append(remark(f"[{left_out:,} earlier events are left out of this context.]"))
    opener = turns[0].entries[0] if turns else None
    if not head and opener and opener.message.role != "user":
        head.append(remark("[The conversation begins.]"))
    return head


def _newest_that_fit(
    window: Window, limits: Limits, frame: Size, turns: list[Turn], ratio: float
) -> tuple[list[Entry], list[Turn], Size, int]:
    """Leave out the oldest turns. An agent's run never sends the result: it compacts first."""
    kept = size_of(entries_of(turns))
    for start in range(len(turns) + 1):
        if start:
            kept -= size_of(turns[start - 1].entries)
        if start < len(turns) and (frame + kept).times(ratio).ceiling > limits.max_tokens:
            continue
        rest = turns[start:]
        first_kept = min((turn.first for turn in rest), default=window.at + 1)
        left_out = max(1, first_kept - 1 - covered_by(window.checkpoint))
        head = _head(window, limits, rest, left_out)
        size = (frame + size_of(head) + kept).times(ratio)
        if size.ceiling <= limits.max_tokens:
            return head, rest, size, left_out

    if window.unseen:
        return _newest_that_fit(replace(window, unseen=()), limits, frame, [], ratio)
    raise ContextTooLarge(
        f"The instructions and tool schemas (about {frame.tokens:,} tokens), with the summary, "
        f"standing orders and state (about {size_of(head).tokens:,}), leave no room under the cap "
        f"of {limits.max_tokens:,}. Shorten them, or raise max_tokens and the model's "
        "context_window."
    )
