"""Finds secrets that are named apart from their values, or in another language than English."""

import re
from collections.abc import Iterator

from sessions_app.masking.by_name import FOREIGN_NAMES, is_placeholder, secret_in
from sessions_app.masking.by_shape import Span

_QUOTE = r"""\\{0,15}["']"""
# As in {"name": "DB_PASSWORD", "value": "…"}, and the same in YAML.
_PAIR = re.compile(
    rf"(?:name|key)(?:{_QUOTE})?: ?(?:{_QUOTE})?([\w.-]{{1,80}}+)(?:{_QUOTE})?,?(?:\s|\\n){{0,40}}+"
    rf"""(?:{_QUOTE})?value(?:{_QUOTE})?: ?(?:{_QUOTE}([^"'\\\n]++)|([^\s"'\\{{\[,}}]++))"""
)
_FOREIGN = re.compile(
    rf"(?i:({FOREIGN_NAMES}))(?:{_QUOTE}|\*\*)?[ \t]{{0,8}}[:=：](?:\*\*)?[ \t]{{0,8}}"
    rf"""(?:{_QUOTE}([^"'\\\n]++)|([!#-&(-\[\]-~]++))"""
)
_CUES = FOREIGN_NAMES.replace("mot[ _]de[ _]passe", "de passe|de_passe").split("|")
_ASCII_CUES = [cue for cue in _CUES if cue.isascii()]
_ONLY_A_WORD = re.compile(r"[A-Za-z][a-z]*+[.,]? ")


def find_labelled_secrets(text: str, folded: str) -> Iterator[tuple[str, Span]]:
    """Yield each with its name. `folded` is `text` in lower-case ASCII, index for index."""
    for name, start, end in _values(text, folded):
        if secret := secret_in(name, text[start:end]):
            yield name, Span(start + secret.start, end, secret.kind)


def unfinished_label(text: str, folded: str) -> int:
    """Return where a value starts that more text could extend, or else the text's length."""
    return next((start for _, start, end in _values(text, folded) if end == len(text)), len(text))


def _values(text: str, folded: str) -> Iterator[tuple[str, int, int]]:
    if "value" in folded:
        for pair in _PAIR.finditer(folded):
            yield text[slice(*pair.span(1))], *pair.span(pair.lastindex or 0)
    if _has_a_foreign_name(text, folded):
        for found in _FOREIGN.finditer(text):
            start, end = found.span(found.lastindex or 0)
            is_prose = found[3] and _ONLY_A_WORD.match(text, start)
            if not (is_prose or is_placeholder(text[start:end])):
                yield found[1], start, end


def _has_a_foreign_name(text: str, folded: str) -> bool:
    """Look for the bare words, which is many times quicker than a search with `_FOREIGN`."""
    if not (":" in text or "=" in text or "：" in text):
        return False
    lowered, cues = (folded, _ASCII_CUES) if text.isascii() else (text.casefold(), _CUES)
    return any(map(lowered.__contains__, cues))
