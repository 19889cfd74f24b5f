"""Reads LoCoMo (Maharana et al., arXiv 2402.17753) and scores retrieval against its labels."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sessions_app.errors import Invalid

ANSWERABLE_CATEGORIES = (1, 2, 3, 4)
_TURN_ID = re.compile(r"D:?(\d+):(\d+)")


@dataclass(frozen=True)
class Question:
    text: str
    evidence: frozenset[int]
    """Positions in the conversation's turns."""

    def recall(self, found: Iterable[int]) -> float:
        return len(self.evidence.intersection(found)) / len(self.evidence)


@dataclass(frozen=True)
class Conversation:
    name: str
    turns: list[str]
    """Each is `speaker: text`."""
    questions: list[Question]


def read_conversations(path: Path) -> list[Conversation]:
    try:
        conversations = [_conversation(sample) for sample in json.loads(path.read_bytes())]
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Invalid(f"{path} is not in LoCoMo's format ({error!r}).") from error
    if not conversations or not all(conversation.questions for conversation in conversations):
        raise Invalid(f"{path} needs conversations that each have a question with evidence.")
    return conversations


def _conversation(sample: dict[str, Any]) -> Conversation:
    turns = {
        _turn_ids(turn["dia_id"]).pop(): f"{turn['speaker']}: {turn['text']}"
        for key, sitting in sample["conversation"].items()
        if re.fullmatch(r"session_\d+", key)
        for turn in sitting
    }
    positions = {turn_id: position for position, turn_id in enumerate(sorted(turns))}

    questions = []
    for asked in sample["qa"]:
        cited = _turn_ids(" ".join(asked.get("evidence", [])))
        evidence = frozenset(positions[turn_id] for turn_id in cited if turn_id in positions)
        if evidence and asked["category"] in ANSWERABLE_CATEGORIES:
            questions.append(Question(asked["question"], evidence))
    return Conversation(sample["sample_id"], [turns[turn_id] for turn_id in positions], questions)


def _turn_ids(text: str) -> set[tuple[int, int]]:
    return {(int(sitting), int(turn)) for sitting, turn in _TURN_ID.findall(text)}
