"""Counts tokens without a vocabulary, and clips text to a size."""

import math


def estimate(text: str) -> int:
    """The best guess at a text's tokens."""
    return math.ceil(len(text.encode(errors="replace")) / 3)


def ceiling(text: str, estimated: int) -> int:
    """A count that no real tokenizer exceeds in practice, given `estimate(text)`."""
    return min(len(text.encode(errors="replace")), math.ceil(estimated * 1.15))


def clip(text: str, chars: int, note: str) -> str:
    """The head and tail of `text` around `note`, in at most `chars` characters."""
    if len(text) <= chars:
        return text
    room = chars - len(note)
    if room <= 0:
        return note[: max(chars, 0)]
    tail = room // 3
    return text[: room - tail] + note + text[len(text) - tail :]


def clip_tokens(text: str, tokens: int, note: str) -> str:
    """The head and tail of `text` around `note`, with a ceiling of at most `tokens`."""
    fits, too_long = 0, len(text) + 1
    while too_long - fits > 1:
        chars = (fits + too_long) // 2
        clipped = clip(text, chars, note)
        if ceiling(clipped, estimate(clipped)) <= tokens:
            fits = chars
        else:
            too_long = chars
    return clip(text, fits, note)
