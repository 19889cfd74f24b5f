"""A range of events as plain lines: the source that a summary is made from."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sessions_app.context.entries import entry_for
from sessions_app.log.event import Event
from sessions_app.log.payloads import UserMsg
from sessions_app.log.payloads.limits import Limits
from sessions_app.values import dumps


@dataclass(frozen=True, slots=True)
class Line:
    event: Event
    text: str
    tokens: int


def transcript(events: Iterable[Event], limits: Limits) -> Iterator[Line]:
    """Yield a line for each event that a model reads.

    Standing orders and state are left out, so that a summary can neither drop nor revive one.
    """
    for event in events:
        if event.slot or (entry := entry_for(event, limits)) is None:
            continue
        message = entry.message
        if message.calls:
            words = f"Agent calls {message.calls[0].name} {dumps(message.calls[0].arguments)}"
        elif message.role == "tool":
            words = f"Tool {'error' if message.is_error else 'result'}: {message.text}"
        elif message.role == "assistant":
            words = f"Agent: {message.text}"
        else:
            words = f"User: {message.text}" if isinstance(event.body, UserMsg) else message.text
        yield Line(event, f"[{event.seq}] {words}", entry.tokens)


_WORD = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_@/:.+-]*")
_NAMES_SOMETHING = re.compile(r"[A-Za-z].*\d|\d.*[A-Za-z]|@|/.*/|^\d{4,}$|^\d+(\.\d+){3}$")
_TIME_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\dT.*|[\d.]+[A-Za-z]{1,3}")


def identifiers(text: str) -> list[str]:
    """Words such as ids, host names, paths and addresses, in order of first mention."""
    words = (word.rstrip(":.+-/") for word in _WORD.findall(text))
    return [
        word
        for word in dict.fromkeys(words)
        if len(word) <= 80 and _NAMES_SOMETHING.search(word) and not _TIME_OR_AMOUNT.fullmatch(word)
    ]
