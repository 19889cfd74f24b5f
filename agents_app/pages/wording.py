"""Words refusals and changes for someone who uses the forms, and has never seen an agent file."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from agents_app.setup.places import AGENT_LABELS
from sessions_app.errors import Refusal

_TABLE = (
    r"\b(?:agents|models)\.{}(?:-\d+)?"
    r"(?:\.(?:tools|mcp|webhooks)(?:\[\d+\]|\.[\w-]+)|\.rules\[\d+\])?[.:] ?"
)
_PLACE = re.compile(r"(?:^|(?<=; ))(\w+)([.\[][^:;]{1,120}|)(?=: )")
_KEY_IN_A_SENTENCE = re.compile(
    r"`(\w+)`|(?<=has changed )(\w+)(?= meanwhile)|^(\w+)(?= went from )"
)


@contextmanager
def in_the_forms_words(name: str, labels: Mapping[str, str]) -> Iterator[None]:
    """Turns `agents.NAME.every: …` into `Every: …`. `labels` has the form's word for a key."""
    try:
        yield
    except Refusal as refusal:
        bare = re.sub(_TABLE.format(re.escape(name)), "", str(refusal))
        refusal.args = (with_labels(bare, labels),)
        raise


def with_labels(sentence: str, labels: Mapping[str, str] = AGENT_LABELS) -> str:
    """Replace the keys that a sentence names by the labels of their fields."""
    known = {**AGENT_LABELS, **labels}

    def place(found: re.Match[str]) -> str:
        if found[0] in known or found[1] not in known:
            return known.get(found[0], found[0])
        part = re.sub(r"^\[\d+\]", "", found[2]).removeprefix(".")
        return f"{known[found[1]]} ({part})" if part else known[found[1]]

    def key(found: re.Match[str]) -> str:
        label = known.get(found[0].strip("`"))
        return f"“{label}”" if label else found[0]

    sentence = re.sub(r"\[models\.([\w.-]+)\]", r"model \1", sentence)
    return _KEY_IN_A_SENTENCE.sub(key, _PLACE.sub(place, sentence))
