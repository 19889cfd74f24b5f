"""How often memory search puts a question's own paragraph first, in each language of XQuAD."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import fmean

from benchmarks.console import finish_jobs
from memory_app import store
from memory_app.content import Content
from memory_app.retrieval.search import search_memories
from sessions_app.errors import Invalid


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help='JSON: {"en": [{"text", "questions"}], ...}')


def run(options: Namespace) -> None:
    try:
        languages = {
            name: [(each["text"], each["questions"]) for each in paragraphs]
            for name, paragraphs in json.loads(options.path.read_bytes()).items()
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Invalid(f"Cannot read paragraphs from {options.path} ({error!r}).") from error

    print(f"{'language':<10}{'questions':>10}{'first':>8}{'by meaning':>12}")
    shares = []
    for language, paragraphs in languages.items():
        scope = f"user:{language}"
        new = [store.New(Content(text=text, scope=scope)) for text, _ in paragraphs]
        memories = store.add(new, actor="benchmark")
        finish_jobs()
        searches = [
            (memory, search_memories(question, [scope], 1))
            for memory, (_, questions) in zip(memories, paragraphs, strict=True)
            for question in questions
        ]
        shares.append(fmean([hit.memory for hit in got.hits] == [own] for own, got in searches))
        by_meaning = fmean(got.by_meaning for _, got in searches)
        print(f"{language:<10}{len(searches):>10}{shares[-1]:>8.1%}{by_meaning:>12.0%}", flush=True)
    print(f"{'mean':<20}{fmean(shares):>8.1%}")
