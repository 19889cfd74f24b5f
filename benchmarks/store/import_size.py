"""Imports a Claude Code session file, and one that is ten times as large."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.results import HEADING, report
from benchmarks.store.talk import Talk
from benchmarks.store.transfer import Cost, cost_of
from sessions_app.errors import Invalid
from sessions_app.values import JsonObject


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--megabytes", type=int, default=200, help="of the larger file")


def run(options: Namespace) -> None:
    if options.postgres:
        raise Invalid("This benchmark makes consoles of its own, on SQLite.")
    print(HEADING)
    for megabytes in (0, options.megabytes // 10, options.megabytes):
        cost = _import(megabytes)
        report(f"Import {megabytes} MB", f"{cost.seconds:.1f} s of CPU, {cost.megabytes:.0f} MB")


def _import(megabytes: int) -> Cost:
    with TemporaryDirectory(prefix="harness-bench-") as folder:
        path, home = Path(folder, "session.jsonl"), str(Path(folder, "home"))
        with path.open("w", encoding="utf-8") as file:
            for number, message in enumerate(_messages(Talk())):
                record = {"type": message["role"], "sessionId": "large", "message": message}
                record |= {"uuid": f"u{number + 1}", "parentUuid": f"u{number}" if number else None}
                print(json.dumps(record), file=file)
                if file.tell() >= megabytes * 10**6:
                    break
        cost_of(home, "verify")  # Makes the database.
        return cost_of(home, "import", str(path))


def _messages(talk: Talk) -> Iterator[JsonObject]:
    """Turns of a question, a call, a result of a few kilobytes and an answer."""
    usage = {"input_tokens": 20_000, "output_tokens": 200}
    while True:
        call = {"type": "tool_use", "id": talk.host(), "name": "Bash", "input": {"command": "ls"}}
        output = "\n".join(talk.answer() for _ in range(10))
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        yield {"role": "user", "content": talk.question()}
        yield {"role": "assistant", "content": [call], "usage": usage}
        yield {"role": "user", "content": [result]}
        yield {"role": "assistant", "content": talk.answer(), "usage": usage}
