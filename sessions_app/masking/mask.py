"""Replaces secrets with `[masked:KIND]` in text, JSON values, streamed replies and log records."""

import json
import logging
import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, quote_plus

from sessions_app.masking.by_label import find_labelled_secrets, unfinished_label
from sessions_app.masking.by_name import (
    ValueKind,
    find_named_secrets,
    is_placeholder,
    kind_of_value,
    may_name_a_secret,
    name_before,
    secret_in,
    unfinished_value,
)
from sessions_app.masking.by_shape import (
    SHORTEST_KEY,
    Span,
    find_credentials,
    unfinished_private_key,
    unfinished_url_password,
)
from sessions_app.patterns import matches, search

SHORTEST_KNOWN_SECRET = 8
# How far a stream lags once custom patterns are set, since nothing tells how their matches start.
CUSTOM_PATTERN_LAG = 200
# A mask can uncover a secret that was glued to the one it replaced. The bound keeps time linear.
MOST_PASSES = 4

_Finder = Callable[[str], Iterator[re.Match[str]]]
_MASK = re.compile(r"\[masked:[a-z-]{1,30}\]")
_ORDINARY = re.compile(r"[A-Z]?[a-z]{,11}|[A-Z]{,11}|\d{,11}|lm-studio|not?[-_ ][a-z_ -]{,12}")
_EMAIL = re.compile(
    r"(?:(?<![\w.%+\\-])|(?<=\\[nrt]))[\w.%+-]{1,64}+@(?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}",
    re.ASCII,
)
_PHONE = re.compile(
    r"(?:(?<![\w.+-])|(?<=\\[nrt]))"
    r"(?:\+[1-9](?:[ .()-]{0,2}\d){7,14}|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[ .-]\d{4})"
    r"(?!\w|[.-]\d)",
    re.ASCII,
)
_JSON_KEY_BEFORE = re.compile(r'(\\*")\s*:\s*\Z')
_JSON_START = re.compile(r'\s*["{\[]')
# Read backwards: the last word, and any groups of digits before it.
_TAIL = re.compile(r"[!#-~]*+(?:[ ](?=[\d)])[\d()+.-]{1,20}+){0,8}", re.ASCII)

# Both are replaced whole, never changed in place, so that readers need no lock.
_known: tuple[str, ...] = ()
_opted_in: tuple[tuple[str, _Finder], ...] = ()
_registering = threading.Lock()


def mask_text(text: str, keep_keys: Collection[str] = ()) -> str:
    """`text` without its secrets. JSON stays JSON, and masking twice changes nothing more.

    A value under one of `keep_keys` is left alone, unless it is one of the registered secrets.
    """
    return _mask_string(text, "", keep_keys)


def mask_value(value: Any, keep_keys: Collection[str] = ()) -> Any:
    """A copy of a JSON value without its secrets, be they in strings, numbers or keys."""
    return _mask_under("", value, keep_keys)


def mask_unfinished(text: str) -> str:
    """What may be shown of a reply so far: masked, less any tail that a secret could start in."""
    cut = min(
        _unfinished_word(text),
        _unfinished_known_secret(text),
        unfinished_private_key(text),
        unfinished_url_password(text),
        unfinished_value(text, _fold(text)),
        unfinished_label(text, _fold(text)),
    )
    if any(kind == "custom" for kind, _ in _opted_in):
        cut = min(cut, max(0, len(text) - CUSTOM_PATTERN_LAG))
    spans = _merge(_find(text, "", ()))
    cut = next((span.start for span in spans if span.start < cut < span.end), cut)
    shown = _replace(text[:cut], [span for span in spans if span.end <= cut])
    # The cut can uncover a secret too. Named values were judged above, with what follows them.
    uncovered = [span for span in _find(shown, "", ()) if span.kind != "secret"]
    return _replace(shown, _merge(uncovered))


def contains_mask(text: str) -> bool:
    """Whether something in `text` stands in for a secret."""
    return _MASK.search(text) is not None


def register_secret(value: str) -> None:
    """Mask this exact value from now on, unless it could as well be an ordinary word."""
    global _known
    value = value.strip()
    if value in _known:
        return
    if len(value) < SHORTEST_KNOWN_SECRET or _ORDINARY.fullmatch(value) or is_placeholder(value):
        return
    raw = value.encode(errors="replace")
    forms = {value, quote(raw), quote(raw, safe=""), quote_plus(raw)}
    for ascii_only in (True, False):
        escaped = json.dumps(value, ensure_ascii=ascii_only)[1:-1]
        twice = json.dumps(escaped, ensure_ascii=ascii_only)[1:-1]
        forms |= {escaped, escaped.replace("/", r"\/"), twice}
    with _registering:
        _known = tuple(forms.union(_known))


def secrets_version() -> int:
    """A number that changes whenever a new secret is registered."""
    return len(_known)


def mask_also(*, emails: bool, phones: bool, patterns: Sequence[str]) -> None:
    """Choose the kinds that are off by default, in place of any earlier choice."""
    global _opted_in
    chosen: list[tuple[str, _Finder]] = [
        ("custom", partial(matches, _checked(each))) for each in patterns
    ]
    if emails:
        chosen.append(("email", _EMAIL.finditer))
    if phones:
        chosen.append(("phone", _PHONE.finditer))
    _opted_in = tuple(chosen)


class MaskingFormatter(logging.Formatter):
    """Masks a log record once it is formatted, so its arguments and traceback too."""

    def format(self, record: logging.LogRecord) -> str:
        return mask_text(super().format(record))


def _checked(pattern: str) -> str:
    try:
        matches_nothing = search(pattern, "")
    except ValueError as error:
        raise ValueError(f"The masking pattern '{pattern}' is not valid: {error}.") from error
    if matches_nothing:
        raise ValueError(f"The masking pattern '{pattern}' matches empty text.")
    return pattern


def _mask_under(name: str, value: Any, keep_keys: Collection[str]) -> Any:
    if isinstance(value, str):
        return _mask_string(value, name, keep_keys)
    if isinstance(value, dict):
        return _mask_members(name, value, keep_keys)
    if isinstance(value, list | tuple):
        return [_mask_under(name, item, keep_keys) for item in value]
    if type(value) is int and _could_be_secret(name, value):
        digits = str(value)
        masked = _mask_string(digits, name, keep_keys)
        return value if masked == digits else masked
    return value


def _could_be_secret(name: str, number: int) -> bool:
    return number >= 10_000_000 or (number >= 100 and kind_of_value(name) is ValueKind.SECRET)


def _mask_members(name: str, members: dict[Any, Any], keep_keys: Collection[str]) -> dict[Any, Any]:
    masked: dict[Any, Any] = {}
    for key, value in members.items():
        label = key if isinstance(key, str) else ""
        if label == "value" and label not in keep_keys:
            # As in {"name": "DB_PASSWORD", "value": ...} and {"password": {"value": ...}}.
            sibling = members.get("name")
            label = sibling if isinstance(sibling, str) else name
        elif name == "dependentRequired":
            label = ""  # This part of a JSON Schema lists property names under property names.
        shown = _mask_string(key, "", keep_keys) if isinstance(key, str) else key
        while shown in masked:
            shown = f"{shown} ({len(masked) + 1})"
        masked[shown] = _mask_under(label, value, keep_keys)
    return masked


def _mask_string(text: str, name: str, keep_keys: Collection[str]) -> str:
    passes = 0
    while passes < MOST_PASSES and (spans := _find(text, name, keep_keys)):
        if (masked := _mask_once(text, spans, name, keep_keys)) == text:
            break
        text, passes = masked, passes + 1
    return text


def _mask_once(text: str, spans: list[Span], name: str, keep_keys: Collection[str]) -> str:
    masked = _replace(text, _merge(spans))
    if masked != text and _is_json(text) and not _is_json(masked):
        # A match took in some syntax. Masking value by value costs only the layout.
        return json.dumps(_mask_under(name, json.loads(text), keep_keys), ensure_ascii=False)
    return masked


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _fold(text: str) -> str:
    """Lower-case ASCII, index for index, which `str.lower` alone does not promise."""
    return (text if text.isascii() else text.encode("ascii", "replace").decode()).lower()


def _find(text: str, name: str, keep_keys: Collection[str]) -> list[Span]:
    """The secrets in a text that is stored under `name`. They may overlap."""
    spans: list[Span] = []
    is_short_name = len(text) < SHORTEST_KEY and text.isascii() and text.isidentifier()
    if not is_short_name:
        folded = _fold(text)
        spans = find_credentials(text, folded)
        named = [*find_labelled_secrets(text, folded)]
        if may_name_a_secret(folded):
            named += find_named_secrets(text, folded)
        spans += [span for key, span in named if key not in keep_keys]
    if name and (whole := secret_in(name, text)):
        spans.append(whole)
    if _opted_in:
        spans += _find_opted_in(text)
    if spans:
        spans = [span for span in spans if not _is_exempt(text, span, name, keep_keys)]
    for secret in _known:
        if secret in text:
            spans += [
                Span(*found.span(), "secret") for found in re.finditer(re.escape(secret), text)
            ]
    return spans


def _find_opted_in(text: str) -> Iterator[Span]:
    for kind, find in _opted_in:
        try:
            if kind != "email" or "@" in text:
                yield from (Span(*found.span(), kind) for found in find(text) if found[0])
        except TimeoutError:
            yield Span(0, len(text), kind)  # What could not be searched may hold a secret.


def _is_exempt(text: str, span: Span, name: str, keep_keys: Collection[str]) -> bool:
    if name and name in keep_keys:
        return True
    if not keep_keys and span.kind not in ("card", "jwt"):
        return False
    label = name_before(text, span.start) if span.start else name
    if label and label in keep_keys:
        return True
    kind = kind_of_value(label)
    if kind is ValueKind.ID:
        return span.kind == "card" and text[span.start : span.end].isdigit()
    return kind is ValueKind.CURSOR and span.kind in ("card", "jwt")


def _merge(spans: list[Span]) -> list[Span]:
    """Sort spans and join overlaps. Of those that start together, the first found names all."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if not merged or span.start >= merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=span.end)
    return merged


def _replace(text: str, spans: list[Span]) -> str:
    pieces = []
    position = 0
    for start, end, kind in spans:
        if _is_inside_a_mask(text, start, end):
            continue
        # A number in JSON has to become a string, in the same quotes as its key.
        key = text[start:end].isdigit() and _JSON_KEY_BEFORE.search(text, max(0, start - 24), start)
        quotes = key[1] if key else ""
        pieces += [text[position:start], f"{quotes}[masked:{kind}]{quotes}"]
        position = end
    return "".join(pieces) + text[position:]


def _is_inside_a_mask(text: str, start: int, end: int) -> bool:
    opening = text.rfind("[", max(0, start - 40), start + 1)
    mask = _MASK.match(text, opening) if opening >= 0 else None
    return mask is not None and end <= mask.end()


def _unfinished_word(text: str) -> int:
    tail = _TAIL.match(text[::-1])
    return len(text) - (tail.end() if tail else 0)


def _unfinished_known_secret(text: str) -> int:
    """Where the text ends in the beginning of a known secret; else its length."""
    cut = len(text)
    for secret in _known:
        start = text.find(secret[0], max(0, len(text) - len(secret) + 1))
        while start >= 0 and not secret.startswith(text[start:]):
            start = text.find(secret[0], start + 1)
        if start >= 0:
            cut = min(cut, start)
    return cut
