"""Recall@10 of history search on LoCoMo, through the real append, index job and search."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import fmean

from django.db import connection

from benchmarks.console import finish_jobs
from benchmarks.locomo import Conversation, read_conversations
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.search.embedders import current_embedder
from sessions_app.search.history import search_history

TUNED_ON = frozenset({"conv-26", "conv-30"})
"""The conversations that the ranking's parameters were chosen on."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a JSON file of LoCoMo conversations")


def run(options: Namespace) -> None:
    conversations = read_conversations(options.path)
    if embedder := current_embedder():
        embedder.embed(["It is fetched and loaded before the first search."])
    print(f"{connection.display_name:<12}{'questions':>10}{'recall@10':>11}")
    tuned_on: list[float] = []
    held_out: list[float] = []
    for conversation in conversations:
        recalls = _recalls(conversation)
        (tuned_on if conversation.name in TUNED_ON else held_out).extend(recalls)
        _report(conversation.name, recalls)
    _report("tuned on", tuned_on)
    _report("held out", held_out)
    _report("all", tuned_on + held_out)


def _recalls(conversation: Conversation) -> list[float]:
    session = open_session(conversation.name)
    events = append(session, *(UserMsg(text=turn) for turn in conversation.turns))
    positions = {event.seq: position for position, event in enumerate(events)}
    finish_jobs()
    return [
        question.recall(positions[event.seq] for event in search_history(session, question.text))
        for question in conversation.questions
    ]


def _report(label: str, recalls: list[float]) -> None:
    if recalls:
        print(f"{label:<12}{len(recalls):>10}{fmean(recalls):>11.1%}")
