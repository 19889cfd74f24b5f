"""Counts tokens without a vocabulary, and clips text to a size."""

import math
import re
import string
from binascii import unhexlify
from zlib import adler32

MARGIN = 0.15
# A few rare words can outweigh the margin of a short text.
SLACK = 4
# No text is cheaper than this, by the costs below.
MOST_CHARS_PER_TOKEN = 20

_ASCII_CLASSES = (
    "e",
    "aiou",
    "bcdfghlmnprstwy",
    "jkqvxz",
    string.ascii_uppercase,
    string.digits,
    " ",
    "\t\r\n",
    "!\"$%&'()+,./:;<>?@[\\]^`{|}~",
    "-=_*#",
)
# What a character costs, in hundredths of a token: a row for the class of the character before
# it, a column for its own. Tokens begin where the class changes, or where the spelling is odd.
# The costs aim at 103% of the count of Qwen's tokenizer, which gives each digit a token.
# fmt: off
_ASCII_COSTS = (
    ( 10,  40,   5,   5,  95, 100,  15,  85,  70,  85),  # e
    (  5,   5,   5,  45, 110, 100,  45,  90, 105, 100),  # aiou
    (  5,   5,  11, 105, 100, 100,   0,  85,  35,  85),  # common consonants
    (  5,  65, 110,  55, 115, 100,  10,  90,  85,  90),  # rare consonants
    ( 25,  10,  25,  35,  30, 100,   0,  85, 100,  95),  # capitals
    ( 95, 100, 115, 100, 125, 100,   5,  90, 110, 105),  # digits
    ( 95,  55,  65, 125,  95, 190,   7,  90, 115,  65),  # space
    ( 90,  90,  85,  90,  80, 100,  55,  25,  95,  85),  # line breaks
    ( 50,  40,  30,  50,  60, 100,  15,  10,  35, 115),  # punctuation
    ( 50,  45,  40,  50,  45, 100,   0,  85, 120,  10),  # rulers
)
# fmt: on
# Any other character costs by its first byte in UTF-8, whatever comes before it.
_OTHER_COSTS = (
    (bytes(range(0x80, 0xC0)), 0),  # The bytes after the first
    (b"\xd0\xd1", 30),  # Cyrillic
    (bytes(range(0xC0, 0xE0)), 55),  # Accents, Greek, Hebrew, Arabic
    (b"\xe0\xe1\xe2", 75),  # Indic scripts, Thai, typography
    (bytes(range(0xE3, 0xF0)), 70),  # Chinese, Japanese, Korean
    (bytes(range(0x100)), 105),  # Emoji, control characters
)


class _Runs:
    """Runs of some kinds of character, each kind with its shortest run. No two kinds overlap."""

    def __init__(self, *kinds: tuple[str, int]) -> None:
        marks = {ord(c): mark for mark, (members, _) in enumerate(kinds, 1) for c in members}
        self._marks = bytes(marks.get(byte, 0) for byte in range(256))
        starts = [bytes([mark]) * shortest for mark, (_, shortest) in enumerate(kinds, 1)]
        self._patterns = {start: re.compile(start + b"+") for start in starts}

    def remove_from(self, raw: bytes) -> bytes:
        # As marks, a run is a fixed string, which is found far faster than a class of characters.
        marks = raw.translate(self._marks)
        for start, pattern in self._patterns.items():
            if marks.find(start) >= 0:
                edges = [0, *(edge for run in pattern.finditer(marks) for edge in run.span()), None]
                raw = b"".join([raw[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)])
                marks = raw.translate(self._marks)
        return raw


# Text that a vocabulary may not shorten at all, which the ceiling counts at a token a byte.
_ENCODED = _Runs((string.ascii_letters + string.digits + "+/", 24))
_UNSPEAKABLE = _Runs(
    ("bcdfghjklmnpqrstvwxzBCDFGHJKLMNPQRSTVWXZ", 5),
    (string.punctuation, 8),
    (string.whitespace, 48),
)
_NOT_PRINTABLE = bytes(byte for byte in range(256) if chr(byte) not in string.printable[:-2])


def _class_of(byte: int) -> int:
    classes = [*(members.encode() for members in _ASCII_CLASSES), *dict(_OTHER_COSTS)]
    return next(index for index, members in enumerate(classes) if byte in members)


def _cost_of(before: int, own: int) -> int:
    ascii_classes = len(_ASCII_CLASSES)
    if own >= ascii_classes:
        return _OTHER_COSTS[own - ascii_classes][1]
    return _ASCII_COSTS[before if before < ascii_classes else 0][own]


# There are sixteen classes, so that each is a hexadecimal digit, and a pair of them is a byte.
_CLASSES = "".join(f"{_class_of(byte):x}" for byte in range(256)).encode()
_PAIR_COSTS = bytes(_cost_of(*divmod(pair, 16)) for pair in range(256))
_SUMMED_AT_ONCE = 65_520 // max(_PAIR_COSTS)  # Adler's sum wraps after that.


def estimate(text: str) -> int:
    """The best guess at a text's tokens."""
    return _estimate(text.encode("utf-8", "surrogatepass"))


def ceiling(text: str, estimated: int) -> int:
    """A count that no real tokenizer exceeds in practice, given `estimate(text)`."""
    raw = text.encode("utf-8", "surrogatepass")
    ordinary = _UNSPEAKABLE.remove_from(_ENCODED.remove_from(raw.translate(None, _NOT_PRINTABLE)))
    dense_bytes = len(raw) - len(ordinary)
    # A few dense bytes are counted twice, which errs on the safe side and saves a second estimate.
    guess = _estimate(ordinary) if dense_bytes > len(raw) // 16 else estimated
    worst = math.ceil(guess * (1 + MARGIN)) + SLACK + dense_bytes
    return min(len(raw), max(worst, estimated))


def fits(text: str, estimated: int, room: int) -> bool:
    """Whether its ceiling is within `room`. That of a short text is, at four bytes a character."""
    return 4 * len(text) <= room or ceiling(text, estimated) <= room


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

    def may_keep(chars: int) -> bool:
        clipped = clip(text, chars, note)
        return fits(clipped, estimate(clipped), tokens)

    # This bound keeps the work in proportion to the result, however long the text.
    enough, too_many = 0, min(len(text), tokens * MOST_CHARS_PER_TOKEN)
    if too_many == len(text) and may_keep(too_many):
        return text
    while too_many - enough > 1 + enough // 500:
        middle = (enough + too_many) // 2
        if may_keep(middle):
            enough = middle
        else:
            too_many = middle
    return clip(text, enough, note)


def _estimate(raw: bytes) -> int:
    # Decoding the digits pairs each even one with the next, and decoding them from the second
    # does the odd ones, with no loop in Python. The leading space starts the first word.
    classes = (b" " + raw).translate(_CLASSES)
    pairs = classes + classes[1:-1] if len(raw) % 2 else classes[:-1] + classes[1:]
    costs = unhexlify(pairs).translate(_PAIR_COSTS)
    # The low half of an Adler checksum is the sum of the bytes, found ten times faster.
    hundredths = 0
    for start in range(0, len(costs), _SUMMED_AT_ONCE):
        hundredths += adler32(costs[start : start + _SUMMED_AT_ONCE], 0) & 0xFFFF
    tokens = (hundredths + 99) // 100
    return tokens if tokens < len(raw) else len(raw)
