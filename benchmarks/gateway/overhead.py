"""Times streamed calls made directly, through the gateway and through LiteLLM, in shuffled turns.

Each conversation is opened before the clocks start, and then grows by one turn a call. The CPU is
that of the whole process, until the console has no job left.
"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from random import Random
from statistics import median

from benchmarks.gateway.clients import PATHS, Conversation, Endpoint, Seconds, add_coder
from benchmarks.gateway.litellm_proxy import KEY, litellm
from benchmarks.gateway.model import Model
from benchmarks.live import installation
from benchmarks.live.installation import Installation
from benchmarks.results import report
from sessions_app.llm.protocols import PROTOCOLS

TURNS = 5
_chance = Random(0)

Times = dict[str, list[Seconds]]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--messages", type=int, nargs="+", default=[10, 200, 1000])
    parser.add_argument("--protocols", nargs="+", choices=PATHS, default=list(PATHS))
    parser.add_argument("--conversations", type=int, default=8, help=f"of {TURNS} timed calls")


def run(options: Namespace) -> None:
    with Model() as model:
        token = add_coder(model.url)
        with (
            installation.running(options, HARNESS_EMBEDDINGS="none") as console,
            litellm(model.url) as peer,
        ):
            endpoints = {
                "direct": Endpoint(model.server_port),
                "ours": Endpoint(console.port, "/gateway/coder", token),
                "theirs": Endpoint(peer.port, key=KEY),
            }
            for protocol in options.protocols:
                warm_up = Conversation(protocol, 0, _chance.getrandbits(32))
                _take_turns([warm_up], TURNS, model, endpoints)
                for size in options.messages:
                    seeds = (_chance.getrandbits(32) for _ in range(options.conversations))
                    talks = [Conversation(protocol, max(0, size - TURNS - 1), n) for n in seeds]
                    measure = f"Gateway, {PROTOCOLS[protocol].title}, {size:,} messages"
                    report(measure, _measure(talks, model, endpoints, (console, peer)))


def _measure(
    talks: list[Conversation],
    model: Model,
    endpoints: dict[str, Endpoint],
    proxies: tuple[Installation, Installation],
) -> str:
    opening = _take_turns(talks, 1, model, endpoints)
    installation.settle()
    before = [proxy.cpu_seconds() for proxy in proxies]
    times = _take_turns(talks, TURNS, model, endpoints)
    installation.settle()
    spent = (proxy.cpu_seconds() - cpu for proxy, cpu in zip(proxies, before, strict=True))
    return (
        f"first byte {_beside(*_added(times, 0))}; whole stream {_beside(*_added(times, 1))}; "
        f"CPU {_beside(*(seconds / len(times['ours']) for seconds in spent))}; "
        f"first byte when all of it is new {_beside(*_added(opening, 0))}"
    )


def _take_turns(
    talks: list[Conversation], turns: int, model: Model, endpoints: dict[str, Endpoint]
) -> Times:
    times: Times = defaultdict(list)
    for talk in talks * turns:
        body, reply = talk.next_turn()
        model.will_say(talk.path, reply)
        for name in _chance.sample(list(endpoints), len(endpoints)):
            times[name].append(endpoints[name].call(talk.path, body))
    return times


def _added(times: Times, moment: int) -> tuple[float, float]:
    medians = {name: median(call[moment] for call in calls) for name, calls in times.items()}
    return medians["ours"] - medians["direct"], medians["theirs"] - medians["direct"]


def _beside(ours: float, theirs: float) -> str:
    return f"{ours * 1000:.1f} ms, {ours / theirs:.2f}x LiteLLM's {theirs * 1000:.1f}"
