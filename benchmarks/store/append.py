"""Appends one message at a time, each on disk before the next, to a session that is long."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from itertools import islice

from django.db import connection

from benchmarks.results import report
from benchmarks.store.logs import converse, payload_of
from benchmarks.store.peers import Peer, peers, tell_durability
from benchmarks.store.race import race, timed
from benchmarks.store.talk import Said, Talk
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.models import Session


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--stored", type=int, default=10_000, help="messages at the start")
    parser.add_argument("--rounds", type=int, default=200, help="of ten appends each")


def run(options: Namespace) -> None:
    history = list(islice(Talk().messages(), options.stored))
    session = open_session("bench")
    converse(session, history)
    with peers() as others:
        contenders = {"console": partial(_ours, session, Talk(1).messages())}
        for peer in others:
            peer.append(history)
            tell_durability(peer)
            contenders[peer.package] = partial(_theirs, peer, Talk(1).messages())
        times = race(contenders, options.rounds, budget=3)

    ours = times.pop("console")
    ratio = ours.median / min(theirs.median for theirs in times.values())
    report(
        f"One durable append, {options.stored:,} stored, {connection.display_name}",
        f"{ours} (p99 {ours.p99 * 1000:.2f}), {ratio:.2f}x the fastest peer: "
        + ", ".join(f"{name} {theirs}" for name, theirs in times.items()),
    )


def _ours(session: Session, messages: Iterator[Said]) -> float:
    said = next(messages)
    return timed(lambda: append(session, payload_of(said)))


def _theirs(peer: Peer, messages: Iterator[Said]) -> float:
    return peer.append([next(messages)])
