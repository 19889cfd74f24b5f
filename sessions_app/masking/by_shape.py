"""Finds the secrets that give themselves away by their shape: keys, tokens, card numbers.

Every repetition here is bounded, or consumes what it scans, so that time stays linear.
"""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple


class Span(NamedTuple):
    """Where a secret lies in a text."""

    start: int
    end: int
    kind: str


def _starting_a_word(first: str, width: int) -> str:
    """`first`, unless glued to a word. An escape (\\n, %20, a colour code) is not a word.

    The test comes after `first` because the engine skips fastest to a leading literal.
    """
    back = f".{{{width}}}"
    escapes = (r"\\[nrt]", "%[0-9A-F]{2}", r"\\u[0-9a-fA-F]{4}", r"\[\dm", r"[\[;]\d\dm")
    after_escape = "|".join(f"(?<={escape}{back})" for escape in escapes)
    return f"{first}(?:(?<![A-Za-z0-9]{back})|{after_escape})"


# Kind, literal prefixes, and what follows the prefix. The first that matches wins.
_KEY_FORMATS = (
    ("anthropic-key", "sk-ant-", r"[\w-]{16,}"),
    ("api-key", "sk-", r"[\w-]{20,}"),
    ("api-key", "gsk_ xai- pplx- r8_ npm_ dop_v1_ shpat_ lin_api_ ntn_", r"[A-Za-z0-9]{32,}"),
    ("api-key", "pypi-AgE glsa_ hvs. nvapi- tvly-", r"[\w-]{30,}"),
    ("api-key", "SG.", r"[\w-]{22}\.[\w-]{43,}"),
    ("aws-key", "AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("console-token", "hc_", r"[\w-]{43,}"),
    ("github-token", "ghp_ gho_ ghu_ ghs_ ghr_", r"[A-Za-z0-9]{30,}"),
    ("github-token", "github_pat_", r"\w{30,}"),
    ("gitlab-token", "glpat- glrt- gldt- glptt-", r"[\w-]{20,}(?:\.\w\w\.\w{9})?"),
    ("google-key", "AIza ya29. GOCSPX-", r"[\w-]{28,}(?:\.[\w-]{20,})*+"),
    ("huggingface-token", "hf_", r"[A-Za-z0-9]{30,}"),
    ("jwt", "eyJ", r"(?<![_-]eyJ)[\w-]{8,}+\.[\w-]*+(?:\.[\w-]+)++"),
    ("sign-in-link", "sign-in/", r"(?=[\w-]{,42}[A-Z])[\w-]{43}(?![\w-])"),
    ("slack-token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-", r"[\w-]{15,}"),
    ("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[A-Za-z0-9]{16,}"),
    ("webhook", "hooks.slack.com discord.com/api/webhooks", r"(?:\\{0,3}/[\w-]+){2,}+"),
)
_PREFIXED = [
    (kind, _starting_a_word(re.escape(prefix), len(prefix)) + rest)
    for kind, prefixes, rest in _KEY_FORMATS
    for prefix in prefixes.split()
]
# The empty group that ends each branch tells which one matched.
_KEY = re.compile("|".join(f"{pattern}()" for _, pattern in _PREFIXED), re.ASCII)
_SLUG = re.compile(r"sk(?:[-_](?:[a-z]{1,15}+\d{0,5}+|\d{1,4})){3,}+")

_KEY_CHARACTERS = (string.ascii_letters + string.digits + "_-./\\").encode()
_AS_KEY_CHARACTER = bytes.maketrans(_KEY_CHARACTERS, b"k" * len(_KEY_CHARACTERS))
SHORTEST_KEY = 20
_SHORTEST_RUN = b"k" * SHORTEST_KEY
_LONG_RUN = re.compile(_SHORTEST_RUN + b"k*")

_TELEGRAM = re.compile(r":(?<=\d{6}:)(AA[\w-]{30,}+)", re.ASCII)
_SIGNED_URL = re.compile(r"(?:[?&;-]|\\u0026)sig(?:nature)?=([\w%+/=~.-]{16,}+)", re.ASCII)
_BEARER = re.compile(r"bearer(?: {1,8}|%20)([\w.~+/-]{7,}[\w~+/-]=*)", re.ASCII)
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{1,19}(?:[-_./]|\Z))++|[A-Z]{1,19}(?:_[A-Z]+)*+")
# Digits that run into Chinese are a port, and then prose.
_URL_USER = r"""://[^\s:/"\\\[]{0,256}+:(?!\d{1,5}[\u2e80-\uffff])([^\s/"\\<>]{1,2048})"""
_URL_PASSWORD = re.compile(_URL_USER + r"@(?=[\w\[])")
_UNFINISHED_URL = re.compile(_URL_USER + r"\Z")
_TEMPLATE = re.compile(r"\$?\{.*\}|\$[A-Z_]+|%(?:\(\w+\))?s|\*+|\d+[?#].*")

_PEM_HEADER = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
# What may stand between two lines of a key: line breaks, quotes, line numbers, diff marks.
_PEM_GAP = r"(?:\\{1,8}[nrt]|-(?!----[^-])|[^A-Za-z-]){0,64}+"
_PEM_FIELD = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\\"]{0,100}"
_PEM_LINES = re.compile(rf"(?:{_PEM_GAP}(?:{_PEM_FIELD}|(?:[A-Za-z0-9+/=]|\\/){{16,}}+))*+")
_PEM_FOOTER = re.compile(
    rf"{_PEM_GAP}[A-Za-z0-9+/=\s\\.]{{0,200}}+{_PEM_GAP}-----END [A-Z0-9 ]{{1,50}}-----"
)
_PEM_STUMP = re.compile(r"(?:\s|\\{1,8}[nr]){1,16}+[A-Za-z0-9+/=]{1,80}+(?=\Z|\\*\"|\.\.\.|…)")
_PEM_LOOKAHEAD = 400

_AS_DIGIT = bytes.maketrans(string.digits.encode(), b"0" * 10)
_SHORTEST_CARD = b"0" * 13
_CARD = re.compile(
    _starting_a_word("[2-6]", 1)
    + r"(?<![_/-].)(?<!\d\..)\d{3}"
    + r"(?:\d{9,15}|([ -])(?:\d{4}\1\d{4}\1\d{4}(?:\1\d{3})?|\d{6}\1\d{4,5}))"
    + r"(?!\w|\.\d|-\w)",
    re.ASCII,
)
_ISSUED = re.compile(
    r"4\d{15}"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|(?:30[0-5]|3[68]\d)\d{11}"  # Diners Club
    r"|35(?:2[89]|[3-8]\d)\d{12}"  # JCB
    r"|(?:6011|64[4-9]\d|6[25]\d\d)\d{12}"  # Discover, UnionPay
)
# Barcodes and 64-bit ids have these lengths too, so they count only near a word for a card.
_RARELY_ISSUED = re.compile(r"4\d{12}|(?:4\d|6[25])\d{17}")
_CARD_WORD = re.compile("card|visa|卡", re.IGNORECASE)


def find_credentials(text: str, folded: str) -> list[Span]:
    """Every secret of a known shape. `folded` is `text` in lower-case ASCII, index for index."""
    spans: list[Span] = []
    raw = folded.encode()
    shape = raw.translate(_AS_KEY_CHARACTER)
    if (first_run := shape.find(_SHORTEST_RUN)) >= 0:
        spans += _keys(text, shape, first_run)
    if raw.translate(_AS_DIGIT, b" -").find(_SHORTEST_CARD) >= 0:
        spans += _cards(text)
    if "bearer" in folded:
        spans += _bearer_tokens(text, folded)
    if ":aa" in folded:
        spans += [Span(*token.span(1), "telegram-token") for token in _TELEGRAM.finditer(text)]
    if "sig" in folded:
        spans += [Span(*signed.span(1), "signature") for signed in _SIGNED_URL.finditer(folded)]
    if "@" in text:
        spans += _url_passwords(text)
    if "-" in text and "-----BEGIN " in text:
        spans += _private_keys(text)
    return spans


def unfinished_private_key(text: str) -> int:
    """Where a private key starts that more text could still extend; else the text's length."""
    for header in _PEM_HEADER.finditer(text):
        end, closed = _private_key_end(text, header.end())
        if not closed and len(text) - end < _PEM_LOOKAHEAD:
            return header.start()
    start = text.rfind("-----BEGIN ", -60)
    return start if start >= 0 and "\n" not in text[start:] else len(text)


def unfinished_url_password(text: str) -> int:
    """Where a URL's password starts, if the text could end inside one; else the text's length."""
    url = _UNFINISHED_URL.search(text, max(0, text.rfind("://")))
    return url.start(1) if url else len(text)


def _keys(text: str, shape: bytes, start: int) -> Iterator[Span]:
    for run in _LONG_RUN.finditer(shape, start):
        for key in _KEY.finditer(text, *run.span()):
            if key.lastindex and not _SLUG.fullmatch(key[0]):
                yield Span(*key.span(), _PREFIXED[key.lastindex - 1][0])


def _bearer_tokens(text: str, folded: str) -> Iterator[Span]:
    for bearer in _BEARER.finditer(folded):
        if not _WORDS.fullmatch(text, *bearer.span(1)):
            yield Span(*bearer.span(1), "authorization")


def _url_passwords(text: str) -> Iterator[Span]:
    for url in _URL_PASSWORD.finditer(text):
        if not _TEMPLATE.fullmatch(url[1]):
            yield Span(*url.span(1), "password")


def _private_keys(text: str) -> Iterator[Span]:
    for header in _PEM_HEADER.finditer(text):
        end, _ = _private_key_end(text, header.end())
        if end > header.end():
            yield Span(header.start(), end, "private-key")


def _private_key_end(text: str, body: int) -> tuple[int, bool]:
    """Where the key whose body starts at `body` ends, and whether a footer closes it."""
    lines = _PEM_LINES.match(text, body)
    end = lines.end() if lines else body
    if footer := _PEM_FOOTER.match(text, end):
        return footer.end(), True
    stump = _PEM_STUMP.match(text, end)
    return (stump.end() if stump else end), False


def _cards(text: str) -> Iterator[Span]:
    position = 0
    while number := _CARD.search(text, position):
        start, end = number.span()
        position = start + 1
        if _is_card(text, start, end):
            yield Span(start, end, "card")
        elif number[1] and end - start == 23 and _is_card(text, start, end - 4):
            # Four groups of four, then a security code.
            yield Span(start, end, "card")


def _is_card(text: str, start: int, end: int) -> bool:
    digits = text[start:end].replace(" ", "").replace("-", "")
    if _RARELY_ISSUED.fullmatch(digits):
        grouped = len(digits) < end - start
        plausible = grouped or _CARD_WORD.search(text, max(0, start - 30), start)
    else:
        plausible = _ISSUED.fullmatch(digits)
    return bool(plausible) and _passes_luhn(digits)


def _passes_luhn(digits: str) -> bool:
    doubled = digits[-2::-2].translate(str.maketrans("0123456789", "0246813579"))
    return sum(map(int, digits[::-2] + doubled)) % 10 == 0
