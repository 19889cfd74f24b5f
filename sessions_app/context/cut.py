"""Decides whether a context needs a summary, and where the summary should end. Pure."""

from collections.abc import Sequence
from itertools import accumulate

from sessions_app.context.projection import Context
from sessions_app.context.size import Size, size_of, size_of_frame
from sessions_app.context.turns import Turn
from sessions_app.context.window import covered_by

MIN_SOURCE_TOKENS = 100
"""No summary of less than this would be smaller than its source."""


def find_cut(context: Context, *, requested: bool = False) -> int | None:
    """The last `seq` that the next summary should cover, or None if there should be none."""
    limits, turns = context.limits, context.turns
    requested = requested or context.summary_requested
    if not (requested or context.left_out or context.tokens >= limits.summarize_at):
        return None

    sizes = [size_of(turn.entries).times(context.ratio) for turn in turns]
    kept = list(accumulate(reversed(sizes), initial=Size()))[::-1]
    carried = size_of(entry for entry in context.head if entry.section != "summary")
    fixed = (size_of_frame(context.instructions) + carried).times(context.ratio)

    # Long instructions leave less room for history, or every step would need a summary.
    keep = min(limits.keep_recent, (limits.summarize_at - fixed.tokens) * 0.7)
    if requested:
        keep = min(keep, kept[0].tokens / 3)
    room = (limits.max_tokens - fixed.ceiling - limits.summary_tokens) * 0.9

    covered = covered_by(context.checkpoint)
    cuts = [(start, seq) for start, seq in clean_cuts(turns, context.at) if seq > covered]
    cuts = [(start, seq) for start, seq in cuts if kept[start].ceiling <= room or seq == context.at]
    if not cuts:
        return None
    chosen = next((cut for cut in cuts if kept[cut[0]].tokens <= keep), cuts[-1])
    least = MIN_SOURCE_TOKENS if requested else max(MIN_SOURCE_TOKENS, limits.summarize_at // 10)

    # The newest turn is what the model must answer, so it is kept if there is any way to.
    candidates = cuts[-2:] if chosen == cuts[-1] else [chosen]
    for start, seq in candidates:
        if start == len(turns) and not (requested or context.left_out) and len(candidates) > 1:
            break
        if context.left_out or _source_tokens(turns[:start]) >= least:
            return seq
    return None


def clean_cuts(turns: Sequence[Turn], at: int) -> list[tuple[int, int]]:
    """Each (index of the first turn kept, last `seq` covered) that splits no turn.

    Turns are not always in the order of the log, and a checkpoint can only cover a prefix of it.
    """
    ends = [0, *accumulate((turn.last for turn in turns), max)]
    starts = list(accumulate((turn.first for turn in reversed(turns)), min, initial=at + 1))[::-1]
    pairs = enumerate(zip(ends, starts, strict=True))
    return [(index, start - 1) for index, (end, start) in pairs if end < start]


def _source_tokens(turns: Sequence[Turn]) -> int:
    entries = (entry for turn in turns for entry in turn.entries)
    return size_of(entry for entry in entries if entry.event and not entry.event.slot).tokens
