"""Builds a full context from the database, while the peers read back as many messages.

It is built with nothing cached, and as for a next step, with all cached but the newest exchange.
"""

from argparse import ArgumentParser, Namespace
from functools import partial
from itertools import islice

from django.db import transaction

from benchmarks.results import report
from benchmarks.store import logs
from benchmarks.store.peers import LangGraph, peers
from benchmarks.store.race import Contender, race, timed
from benchmarks.store.talk import Said, Talk
from sessions_app.actions.sessions import open_session
from sessions_app.context.derive import derive_context, derive_messages, request_for
from sessions_app.context.projection import project
from sessions_app.context.window import load_window
from sessions_app.log.read import head_seq
from sessions_app.messages import Request
from sessions_app.models import Session


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--stored", type=int, default=10_000, help="events before the context")
    parser.add_argument("--rounds", type=int, default=100, help="of ten builds each")


def run(options: Namespace) -> None:
    history = list(islice(Talk().messages(), options.stored))
    _compare("a conversation", _conversation(history), history, options.rounds)
    _compare("an agent's runs", _agent(options.stored), history, options.rounds)


def _conversation(history: list[Said]) -> Session:
    """Log a conversation with no summariser, whose context is the newest messages that fit."""
    session = open_session("conversation")
    logs.converse(session, history)
    return session


def _agent(stored: int) -> Session:
    session, talk = open_session("agent"), Talk(1)
    logs.brief(session, talk)
    logs.add_past_runs(session, talk, stored // logs.EVENTS_IN_A_RUN)
    logs.summarise(session, talk)
    while logs.add_run(session, talk) < logs.FULL_CONTEXT:
        pass
    return session


def _build(session: Session) -> Request:
    """Build all that a protocol needs to write the request's body, as a step does."""
    return request_for(derive_context(session))


def _uncached(session: Session) -> float:
    return timed(lambda: request_for(project(load_window(session, head_seq(session)))))


def _next_step(session: Session, talk: Talk) -> float:
    """Time the build that follows a new question and answer, which are then rolled back."""
    _build(session)
    with transaction.atomic():
        logs.converse(session, islice(talk.messages(), 2))
        seconds = timed(partial(_build, session))
        transaction.set_rollback(True)
    return seconds


def _compare(kind: str, session: Session, history: list[Said], rounds: int) -> None:
    context = derive_context(session)
    # The peers hold the same words, with a call or a result as a plain message.
    messages = [
        Said(
            "assistant" if message["role"] == "assistant" else "user",
            message["content"] + str(message.get("tool_calls", "")),
        )
        for message in derive_messages(session)
    ]
    builds = {
        "next step": partial(_next_step, session, Talk(2)),
        "nothing cached": partial(_uncached, session),
    }
    with peers() as others:
        contenders: dict[str, Contender] = dict(builds)
        for peer in others:
            peer.append(messages if isinstance(peer, LangGraph) else history + messages)
            contenders[peer.package] = partial(peer.read, len(messages))
        times = race(contenders, rounds, budget=4)

    own = {name: times.pop(name) for name in builds}
    fastest = min(theirs.median for theirs in times.values())
    report(
        f"Context of {kind}: {context.tokens:,} tokens, {len(messages)} messages",
        "; ".join(
            f"{name} {ours} (p99 {ours.p99 * 1000:.2f}), {ours.median / fastest:.2f}x"
            for name, ours in own.items()
        )
        + " the fastest peer: "
        + ", ".join(f"{name} {theirs}" for name, theirs in times.items()),
    )
