"""What the stand-in does about long-term memory: it proposes memories, and reads them back. Pure.

It keeps a sentence that starts with "remember" or states a preference. One that is for "everyone"
is proposed for `shared`, and one that differs from a known memory only in a number replaces it.
"""

import re
from collections.abc import Iterable, Iterator

from memory_app.learning.request import PROMPT
from sessions_app.values import JsonObject, dumps

RECALLED = "From your long-term memory"
MAX_READ_CHARS = 4_000

_SPOKEN = re.compile(r"^\[(\d+)\] (?:User:|Feedback from your operator:) (.*)", re.MULTILINE)
_QUOTED = re.compile(r"^- \[memory (\d+), [^\]]*\] (.*)", re.MULTILINE)
_FOR_ALL = r"(?:everyone|all agents|every agent)"
_REMEMBER = re.compile(
    rf"(?:please )?(?:remember|note)(?P<shared> for {_FOR_ALL})?(?: that|[:,])? (?P<fact>.+)",
    re.IGNORECASE,
)
_PREFERENCE = re.compile(r"(?:i|we) (?:prefer|like|dislike|hate) |my name is |call me ", re.I)
_ASKS = re.compile(r"\b(?:what|do)\b.*\b(?:remember|know about|prefer|my name)\b", re.IGNORECASE)


def is_extraction_request(system: str) -> bool:
    return system == PROMPT


def extract(source: str) -> str:
    known = {_shape(text): int(number) for number, text in _QUOTED.findall(source)}
    memories = []
    for seq, words in _SPOKEN.findall(source):
        for memory in _worth_keeping(words):
            memory |= {"sources": [int(seq)], "entities": _names(memory["text"])}
            if old := known.get(_shape(memory["text"])):
                memory["replaces"] = old
            memories.append(memory)
    return dumps({"memories": memories[-20:]})


def memories_held(messages: Iterable[str]) -> list[str]:
    """What these user messages have recalled or pinned, less what they have withdrawn."""
    held: dict[str, str] = {}
    for message in messages:
        quoted = _QUOTED.findall(message)
        if message.startswith("Notice from the console: this memory was") and quoted:
            held.pop(quoted[0][0], None)
            held.update(quoted[1:])
        elif message.startswith(RECALLED):
            held.update(quoted)
    return list(held.values())


def talk_of_memory(text: str, held: list[str]) -> str | None:
    """Its answer to a message that asks it to remember something, or what it remembers."""
    if kept := list(_worth_keeping(text)):
        if any("scope" in memory for memory in kept):
            return "I will propose that for **shared memory**, where it waits for your review."
        return "I will keep that in my **long-term memory** once this conversation goes quiet."
    if not _ASKS.search(text[:200]):
        return None
    if not held:
        return "Nothing in my memory bears on that. Try “Remember that the freeze starts at 9.”"
    return "From my long-term memory:\n\n" + "\n".join(f"- {memory}" for memory in held)


def _worth_keeping(words: str) -> Iterator[JsonObject]:
    for sentence in re.split(r"(?<=[.!?])\s+", words[:MAX_READ_CHARS].strip()):
        if sentence.endswith("?") or len(sentence) > 500:
            continue
        if asked := _REMEMBER.fullmatch(sentence):
            memory = {"text": asked["fact"][0].upper() + asked["fact"][1:], "kind": "fact"}
            yield memory | {"scope": "shared"} if asked["shared"] else memory
        elif _PREFERENCE.match(sentence):
            yield {"text": sentence, "kind": "preference", "importance": 4}


def _shape(text: str) -> str:
    return " ".join(re.findall(r"[a-z]\w*", text.lower().replace(" now ", " ")))


def _names(text: str) -> list[str]:
    return re.findall(r"(?<=\w )[A-Z]\w+", text)
