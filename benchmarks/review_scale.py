"""Times the Sessions page in each order, on a console with few sessions and on one with many."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import ExitStack
from functools import partial
from random import Random

from django.db import connection

from benchmarks.results import HEADING, report, tell
from benchmarks.store.race import race
from benchmarks.store.twins import ask, page_reader, serve, twin
from sessions_app.models import Session, SessionLabel, SessionStats
from sessions_app.models.review import SORTED_COLUMNS
from sessions_app.review.stats import Stats

FEW = 1000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--sessions", type=int, default=100_000, help="on the larger console")
    parser.add_argument("--rounds", type=int, default=8, help="of three tries each")
    parser.add_argument("--serve", action="store_true", help=SUPPRESS)


def run(options: Namespace) -> None:
    if options.serve:
        _fill(options.sessions)
        serve(page_reader())
        return
    tell(f"Making {options.sessions:,} sessions.")
    print(HEADING)
    with ExitStack() as stack:
        few, many = (
            stack.enter_context(twin("review-scale", options, sessions=count))
            for count in (FEW, options.sessions)
        )
        for sort in (*SORTED_COLUMNS, "metadata.plan"):
            page = f"/sessions/?sort={sort}"
            contenders = {"few": partial(ask, few, page), "many": partial(ask, many, page)}
            for warm_up in contenders.values():
                warm_up()
            times = race(contenders, options.rounds, turn=3, budget=float("inf"))
            ratio = times["many"].median / times["few"].median
            report(f"By {sort}", f"{times['many']}, {ratio:.2f}x the {times['few']} at {FEW:,}")


def _fill(count: int) -> None:
    """Write the rows that the page reads. It reads no event, so the logs are left empty."""
    chance = Random(0)
    for start in range(0, count, FEW):
        sessions = Session.objects.bulk_create(
            Session(name=f"s{n}", title=f"Order {chance.random()}", user=f"u{n % 997}")
            for n in range(start, min(count, start + FEW))
        )
        rows = SessionStats.objects.bulk_create(_row(each, chance) for each in sessions)
        SessionLabel.objects.bulk_create(
            SessionLabel(stats=row, key="metadata.plan", value=f"p{row.pk % 5}") for row in rows
        )
    with connection.cursor() as sql:
        sql.execute("ANALYZE")


def _row(session: Session, chance: Random) -> SessionStats:
    turns, errors, began = chance.randint(1, 30), chance.choice((0, 0, 1, 4)), 17 * 10**17
    stats = Stats(
        counts={"tool_errors": errors},
        places={"tool_errors": list(range(1, errors + 1))},
        user_messages=turns,
        length=3 * turns,
        billed_tokens=chance.randint(100, 90_000),
        cost=chance.random(),
        began_at=began,
        active_at=began + chance.randint(1, 10**12),
        metadata={"plan": f"p{session.pk % 5}"},
    )
    copied = ("attention", "active_at", "turns", "length", "tokens", "cost", "duration")
    return SessionStats(
        session=session,
        seq=0,
        head=0,
        state=stats.model_dump_json(exclude_defaults=True),
        user=session.user,
        title=session.title.lower(),
        signals=errors,
        **{name: getattr(stats, name) for name in copied},
    )
