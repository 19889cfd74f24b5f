"""Recall@10 of memory search on LoCoMo, with each turn stored as one memory."""

import random
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from django.db import connection
from django.test import override_settings

from benchmarks.console import finish_jobs
from benchmarks.locomo import Conversation, read_conversations
from memory_app import store
from memory_app.content import Content
from memory_app.retrieval.search import search_memories
from sessions_app.errors import Conflict

TUNED_ON = frozenset({"conv-26", "conv-30"})
"""The conversations that the ranking's parameters were chosen on."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a JSON file of LoCoMo conversations")


def run(options: Namespace) -> None:
    """Shuffled turns show the ranking without the help of memories recorded side by side."""
    columns = ("hybrid", "words only", "shuffled")
    print(f"{connection.display_name:<12}{'questions':>10}", *(f"{name:>11}" for name in columns))
    tuned_on: list[tuple[float, ...]] = []
    held_out: list[tuple[float, ...]] = []
    for conversation in read_conversations(options.path):
        order = list(range(len(conversation.turns)))
        in_order = _stored(conversation, order, "in-order")
        shuffled = _stored(conversation, random.Random(0).sample(order, len(order)), "shuffled")
        with override_settings(HARNESS_EMBEDDINGS="none"):
            words_only = _recalls(conversation, *in_order, by_meaning=False)
        hybrid, unordered = (_recalls(conversation, *each) for each in (in_order, shuffled))
        rows = list(zip(hybrid, words_only, unordered, strict=True))
        (tuned_on if conversation.name in TUNED_ON else held_out).extend(rows)
        _report(conversation.name, rows)
    _report("tuned on", tuned_on)
    _report("held out", held_out)
    _report("all", tuned_on + held_out)


def _stored(conversation: Conversation, order: list[int], label: str) -> tuple[str, dict[int, int]]:
    """The scope, and each memory's place in the conversation."""
    scope = f"user:{conversation.name}-{label}"
    turns = [store.New(Content(text=conversation.turns[place], scope=scope)) for place in order]
    memories = store.add(turns, actor="benchmark")
    finish_jobs()
    return scope, {memory.pk: place for memory, place in zip(memories, order, strict=True)}


def _recalls(
    conversation: Conversation, scope: str, places: dict[int, int], by_meaning: bool = True
) -> list[float]:
    recalls = []
    for question in conversation.questions:
        found = search_memories(question.text, [scope], 10)
        if by_meaning and found.note:
            raise Conflict(found.note)
        recalls.append(question.recall(places[hit.memory.pk] for hit in found.hits))
    return recalls


def _report(label: str, rows: Sequence[tuple[float, ...]]) -> None:
    if rows:
        means = (f"{fmean(column):>11.1%}" for column in zip(*rows, strict=True))
        print(f"{label:<12}{len(rows):>10}", *means, flush=True)
