"""Records the order of a reply's blocks, and puts an earlier reply back in that order."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from sessions_app.messages import Block, Layout, Message, ModelProfile
from sessions_app.values import JsonObject, dumps

_USUAL_ORDER = ("thinking", "text", "call")
MAX_LAYOUT_CHARS = 100_000
"""The log keeps only an excerpt of a much longer one beside its reply, which is of no use."""


def layout_of(blocks: Sequence[Block], model: str, protocol: str) -> Layout | None:
    """Return what to store of these blocks: nothing, if the usual order says it all."""
    kinds = [block.kind for block in blocks]
    is_usual = kinds.count("text") <= 1 and not any(b.sealed or b.data for b in blocks)
    if is_usual and kinds == sorted(kinds, key=_USUAL_ORDER.index):
        return None
    for kept in (blocks, [block for block in blocks if block.kind != "other"]):
        layout = Layout(model=model, protocol=protocol, blocks=tuple(kept))
        if len(dumps(layout.model_dump(mode="json"))) <= MAX_LAYOUT_CHARS:
            return layout
    return None


def own_blocks(message: Message, profile: ModelProfile) -> tuple[Block, ...]:
    """Return the message's recorded blocks, if this model wrote them and they still fit it."""
    layout = message.layout
    if layout is None or (layout.model, layout.protocol) != (profile.model, profile.protocol):
        return ()
    kinds = [block.kind for block in layout.blocks]
    fits = kinds.count("call") == len(message.calls) and ("text" in kinds or not message.text)
    return layout.blocks if fits else ()


def in_order(
    message: Message,
    profile: ModelProfile,
    thinking: Sequence[JsonObject],
    calls: Sequence[JsonObject],
) -> Iterator[tuple[Block, JsonObject | str]]:
    """Yield each block with its text, or with its wire form from `thinking`, `calls` or the log."""
    blocks = own_blocks(message, profile)
    if not blocks or len(thinking) not in (0, sum(block.kind == "thinking" for block in blocks)):
        usual = [_THINKING] * len(thinking), [_TEXT], [_CALL] * len(calls)
        blocks = tuple(block for kind in usual for block in kind)
    texts = split_text(message.text, [block.chars for block in blocks if block.kind == "text"])
    pieces: dict[str, Iterator[JsonObject | str]] = {
        "thinking": iter(thinking),
        "text": (text if text.strip() else "" for text in texts),
        "call": iter(calls),
    }
    for block in blocks:
        if piece := block.data if block.kind == "other" else next(pieces[block.kind], None):
            yield block, piece


def split_text(text: str, lengths: Sequence[int]) -> list[str]:
    """Cut the text into pieces of these lengths, unless clipping or masking has changed it."""
    if sum(lengths) != len(text):
        return [text]
    return [text[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


_THINKING, _TEXT, _CALL = Block(kind="thinking"), Block(kind="text"), Block(kind="call")
