"""The CPU that reading a streamed reply takes, with and without the two waits that gather chunks.

The calls are made in a process of their own, so that the scripted model's CPU is not counted.
"""

import json
import multiprocessing
import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from random import Random
from statistics import median
from unittest.mock import patch

from benchmarks.live.outside import Outside
from benchmarks.results import report
from benchmarks.store.race import timed
from sessions_app.llm import event_loop, exchange
from sessions_app.llm.client import complete
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.messages import Request

SETTINGS = {
    "with both waits": (event_loop.MAX_REST_SECONDS, exchange.GATHER_SECONDS),
    "without the event loop's": (0, exchange.GATHER_SECONDS),
    "without the reading thread's": (event_loop.MAX_REST_SECONDS, 0),
    "with neither": (0, 0),
}
BODY = json.dumps({"tools": [], "messages": [{"role": "user", "content": "You were woken."}]})


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--streams", type=int, default=30, help="under way at once")
    parser.add_argument("--rounds", type=int, default=8)


def run(options: Namespace) -> None:
    forking = multiprocessing.get_context("fork")
    figures: dict[str, list[tuple[float, float]]] = {name: [] for name in SETTINGS}
    with ProcessPoolExecutor(1, forking) as client, Outside() as world:
        chance = Random(0)
        for _ in range(options.rounds):
            for name in chance.sample(list(SETTINGS), len(SETTINGS)):
                calls = client.submit(_call_together, world.url, options.streams, *SETTINGS[name])
                figures[name].append(calls.result())
    for name, rounds in figures.items():
        cpu, seconds = map(median, zip(*rounds, strict=True))
        report(
            f"One of {options.streams} replies that stream for 1 s, {name}",
            f"{cpu * 1000:.1f} ms of CPU, read in {seconds:.2f} s",
        )


def _call_together(url: str, streams: int, rest: float, gather: float) -> tuple[float, float]:
    """Return the CPU of one call, and how long the median call took."""
    connection = Connection("main", ModelSpec(base_url=f"{url}/v1", model="scripted"))
    request = Request(connection.profile, "", ())

    def call(number: int) -> float:
        time.sleep(0.3 * number / streams)  # Or their chunks would all arrive together.
        return timed(partial(complete, connection, request, body=BODY.encode()))

    with (
        patch.object(event_loop, "MAX_REST_SECONDS", rest),
        patch.object(exchange, "GATHER_SECONDS", gather),
        ThreadPoolExecutor(streams) as threads,
    ):
        began = time.process_time()
        seconds = median(threads.map(call, range(streams)))
        return (time.process_time() - began) / streams, seconds
