"""Finds the secrets that only their name gives away, as in `password: ...` or `?api_key=...`."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

from sessions_app.masking.by_shape import Span

LONGEST_NAME = 80


class ValueKind(Enum):
    """What a name says about its value."""

    SECRET = auto()
    MAYBE_SECRET = auto()  # A "token" may as well be a word, or a coin.
    CURSOR = auto()
    ID = auto()
    ANYTHING = auto()


FOREIGN_NAMES = (
    "passwort|kennwort|contraseña|senha|mot[ _]de[ _]passe|wachtwoord|hasło|пароль"
    "|密码|密碼|パスワード|비밀번호"
)
"""The word for a password, in the languages that most users write."""

# Matched against the end of a name in snake case. The first that matches wins.
_NAMES = {
    ValueKind.CURSOR: r"(page|paging|pagination|next|prev|previous|continuation|continue|sync"
    r"|resume|cursor|scroll|delta|idempotency)_?token|cursor",
    ValueKind.ID: r"(^|_)(ids?|timestamp|ts|ns|seq)",
    ValueKind.SECRET: r"pass(word|wd|phrase|code)s?|secret|(^|_)(pwd|cvv|cvc)|secret_key_base"
    f"|{FOREIGN_NAMES}"
    r"|(db|smtp|mail|user|admin|redis|mysql|ftp|auth)_?pass"
    r"|(api|access|secret|private|signing|encryption|master|account|subscription|auth)_?keys?"
    r"|(access|refresh|auth|api|bearer|session|security|private|bot|(^|_)id)_?token",
    ValueKind.MAYBE_SECRET: r"token|secrets|credentials?|authorization|cookie|(^|_)auth",
}
_NAME_ENDINGS = {kind: re.compile(f"(?:{ending})$") for kind, ending in _NAMES.items()}
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")

_CUES = ("pass", "pwd", "secret", "token", "key", "auth", "credential", "cookie", "cvv", "cvc")
_ENDINGS = ("word", "wd", "phrase", "code", "orization", "_base")
_QUOTE = r"""\\{0,15}["']"""
_SIGN = (
    rf"(?P<quote>{_QUOTE})?(?:\]|\*\*)?(?P<sign>[ \t]{{0,40}}(?:=>|:=|=(?!=)|:(?!:|//))(?:\*\* )?)"
)
_ASSIGNMENT = re.compile(
    rf"(?:{'|'.join(_CUES)})(?:{'|'.join(_ENDINGS)})?s?"
    rf"(?P<after_name>){_SIGN}[ \t]{{0,40}}"
)
# Every assignment ends so. Backwards it starts with a sign, which the engine can skip to.
_ASSIGNMENT_BACKWARDS = re.compile(
    rf""":[ \t]{{0,40}}(?:\]|\*\*)?(?:["']\\{{0,15}})?s?"""
    rf"(?:{'|'.join(word[::-1] for word in (*_CUES, *_ENDINGS))})"
)
_NAME_BACKWARDS = re.compile(r"(?:(?![nrt]\\)[\w.-])*", re.ASCII)
_LABEL_BACKWARDS = re.compile(r"""(?:["']\\*)?(?: *[:=] *(?:["']\\*)?| )([\w.-]+)""")

_OPENING = re.compile(rf"(?:\[\s{{0,80}})?[bfru]?({_QUOTE})")
# In `input("Password: ")` the quote closes a string instead of opening one.
_AFTER_A_STRING = re.compile(r"""[,:;)\]}]{0,8}(?:[\s"'\\]|\Z)|\.format\(""")
_NEXT_ITEM = re.compile(rf"{_QUOTE},\s{{0,80}}({_QUOTE})")
_CLOSING = {quote: re.compile(rf"(?<!\\)\\*+(?:{quote}|\n|\Z)") for quote in "\"'"}
_NUMBER = re.compile(r"\d{3,}+(?![.\w])")
_BLOCK = re.compile(r"[|>][+-]?\r?\n( {1,40}+)(\S[^\r\n]*+(?:\r?\n\1[^\r\n]*+)*+)")
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key|negotiate) +", re.IGNORECASE)
_BARE = re.compile(r"""(?:(?![;&,][\w-]{1,40}=)[^\s"`\\\u2e80-\uffff])*+""")
_PARAMETER = re.compile(r"""[^\s"'`\\&#<>)\u2e80-\uffff]*+""")
_COOKIES = re.compile(r"""[^\s"'\\;]*+(?:; ?[^\s"'\\;]++)*+""")
_LINE_END = re.compile(r"""[ \t]{0,40}(?:\Z|[\r\n#"]|\\{1,15}[nr"])""")
_UNDECIDED = re.compile(r"""[\s\\"',;.)}\]|>\[+-]{0,100}\Z""")

_PLACEHOLDER = re.compile(
    r"\W*|x+|\[masked:[a-z-]+\]|\$?\{.*\}|\$\(.*|\$(?-i:[A-Z_]+)|<.*>|%(\(\w+\))?s|your[-_ ].*"
    r"|(?-i:[A-Z_]+_(KEY|TOKEN|SECRET|PASSWORD))"
    r"|\[?(redacted|hidden|filtered)\]?|none|null|nil|undefined|true|false|yes|no|n/a"
    r"|required|optional|missing|invalid|incorrect|expired|empty|(un|not )?set|(un)?changed"
    r"|unknown|enabled|disabled|ok|reset|str|string|bytes|int|bool|boolean|any"
    r"|((this|the|a) )?(\w+ )?(is|must|should|cannot|may not|too) [a-z\d ]+\.?",
    re.IGNORECASE,
)
# A call, a subscript or a bracket. In `Xk9(a` the digit tells of a password, not a function.
_CODE = re.compile(
    r"(?:[A-Za-z]{0,80}+|b64[a-z]{6}|uuid\d|[A-Za-z\d]{0,80}+[_.][\w.]{1,80}+)[({\[]"
)
_VARIABLE = re.compile(
    r"[A-Za-z_]\w*+(?:\.[A-Za-z_]++)++|[A-Za-z]*+(?:_[A-Za-z]*+)++|(?:[A-Z]++[a-z]++){2,}+"
    r"|[\w.]*PrivateKey[A-Za-z]{0,20}"
)
_WORDS = re.compile(r"[^\W\d]{1,19}(?:[-./ ][^\W\d]{1,19})*+")
_RANDOM = re.compile(r"(?=\D*\d)\S{8}|[A-Za-z]{20}|\S+=")


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> ValueKind:
    snake = _WORD_BREAK.sub("_", name).lower()
    for kind, ending in _NAME_ENDINGS.items():
        if ending.search(snake):
            return kind
    return ValueKind.ANYTHING


def kind_of_value(name: str) -> ValueKind:
    """What a key or variable of this name holds."""
    return _kind_of(name[-LONGEST_NAME:])


def is_placeholder(value: str) -> bool:
    """Whether a value only stands for a secret, or speaks of one: `${KEY}`, `required`."""
    return len(value) <= 200 and bool(_PLACEHOLDER.fullmatch(value))


def name_before(text: str, position: int) -> str:
    """The name that the value at `position` is given to, or ""."""
    label = _LABEL_BACKWARDS.match(text[max(0, position - LONGEST_NAME) : position][::-1])
    return label[1][::-1] if label else ""


def secret_in(name: str, value: str) -> Span | None:
    """The secret part, if any, of a whole value that is stored under `name`."""
    kind = kind_of_value(name)
    if kind is not ValueKind.SECRET and kind is not ValueKind.MAYBE_SECRET:
        return None
    scheme = _SCHEME.match(value)
    start = scheme.end() if scheme else 0
    if is_placeholder(value[start:]) or (name == "PWD" and "/" in value):
        return None
    if scheme:
        return Span(start, len(value), "authorization")
    if kind is ValueKind.SECRET or _RANDOM.match(value) or _is_variable_for_a_token(name, value):
        return Span(0, len(value), "secret")
    return None


def find_named_secrets(text: str, folded: str) -> Iterator[tuple[str, Span]]:
    """Each secret with its name. `folded` is `text` in lower-case ASCII, index for index."""
    for name, start, end, literal in _values(text, folded):
        if literal and (secret := secret_in(name, text[start:end])):
            yield name, Span(start + secret.start, end, secret.kind)


def may_name_a_secret(folded: str) -> bool:
    """Whether the text could assign a secret: a quick test that spares most text the search."""
    signs = folded.replace("=", ":")
    return ":" in signs and _ASSIGNMENT_BACKWARDS.search(signs[::-1]) is not None


def unfinished_value(text: str, folded: str) -> int:
    """Where a named value starts that more text could still change; else the text's length."""
    for _, start, end, _ in _values(text, folded):
        if _UNDECIDED.match(text, end):
            return start
    return len(text)


def _is_variable_for_a_token(name: str, value: str) -> bool:
    return name.endswith("_TOKEN") and len(value) >= 8 and value[0].isalnum()


def _values(text: str, folded: str) -> Iterator[tuple[str, int, int, bool]]:
    """Name, start and end of each value under a secret's name, and whether it is a literal."""
    position = 0
    while assignment := _ASSIGNMENT.search(folded, position):
        position = assignment.end()
        name_end = assignment.start("after_name")
        before = text[max(0, name_end - LONGEST_NAME) : name_end][::-1]
        backwards = _NAME_BACKWARDS.match(before)
        name = backwards[0][::-1] if backwards else ""
        is_a_mask = text.endswith("[masked:", 0, name_end - len(name))
        if is_a_mask or kind_of_value(name) not in (ValueKind.SECRET, ValueKind.MAYBE_SECRET):
            continue
        in_query = before[len(name) : len(name) + 1] in ("?", "&")
        for start, end, literal in _read(text, assignment, name, in_query):
            yield name, start, end, literal
            # A short value may hide another assignment. Rereading long ones would be quadratic.
            if end - start > LONGEST_NAME:
                position = end


def _read(
    text: str, assignment: re.Match[str], name: str, in_query: bool
) -> Iterator[tuple[int, int, bool]]:
    start = assignment.end()
    if opening := _OPENING.match(text, start):
        if assignment["quote"] or not _AFTER_A_STRING.match(text, opening.end()):
            yield from _quoted(text, opening)
    elif assignment["quote"]:
        if number := _NUMBER.match(text, start):
            yield start, number.end(), True
    elif block := _BLOCK.match(text, start):
        yield *block.span(2), True
    elif in_query and start == assignment.end("sign"):
        yield start, _end_of(_PARAMETER, text, start), True
    elif name.lower().endswith("cookie"):
        end = _end_of(_COOKIES, text, start)
        yield start, end, "=" in text[start:end] and not _CODE.match(text, start)
    elif _is_environment_line(name, assignment["sign"]) or not _CODE.match(text, start):
        yield _bare(text, start, name, assignment["sign"])


def _quoted(text: str, first: re.Match[str]) -> Iterator[tuple[int, int, bool]]:
    """One string, or each string of a list."""
    opening: re.Match[str] | None = first
    while opening:
        end = _closing_quote(text, opening.end(), opening[1])
        yield opening.end(), end, True
        opening = _NEXT_ITEM.match(text, end) if first[0].startswith("[") else None


def _closing_quote(text: str, start: int, quote: str) -> int:
    """Where a string ends. Each time that JSON is put in a string, its backslashes double."""
    escapes = len(quote) - 1
    period = 2 * len(quote)
    for closing in _CLOSING[quote[-1]].finditer(text, start):
        if not closing[0].endswith(quote[-1]):
            return closing.start()
        backslashes = (len(closing[0]) - 1) % period
        if backslashes == escapes:
            return closing.end() - len(quote)
        if backslashes != period - 1:
            return closing.start()
    return len(text)


def _bare(text: str, start: int, name: str, sign: str) -> tuple[int, int, bool]:
    """A value without quotes, which may as well be prose or a variable in a program."""
    scheme = _SCHEME.match(text, start)
    whole = text[start : _end_of(_BARE, text, scheme.end() if scheme else start)]
    after_scheme = whole[len(scheme[0]) :] if scheme else whole
    value = whole if is_placeholder(after_scheme) else whole.rstrip(",;.:')}]")
    end = start + len(value)
    if scheme:
        literal = name.lower().endswith("authorization") or not _WORDS.fullmatch(value)
    elif _VARIABLE.fullmatch(value):
        literal = _is_environment_line(name, sign) and whole == value
    elif _WORDS.fullmatch(value):
        in_a_call = whole[len(value) :].startswith((",", ")"))
        unspaced = sign == "=" and text[start - 1] == "="
        stands_alone = not in_a_call if unspaced else bool(_LINE_END.match(text, end))
        in_a_program = sign == " =" and ("." in name or value in ("value", "password", "token"))
        echoes_name = name.endswith(value) and not name.isupper()
        literal = stands_alone and not in_a_program and not echoes_name
    else:
        literal = len(value) > 2
    return start, end, literal


def _is_environment_line(name: str, sign: str) -> bool:
    return name.isupper() and sign == "="


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
