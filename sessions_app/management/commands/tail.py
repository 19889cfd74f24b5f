"""`harness tail`"""

import time
from argparse import ArgumentParser
from textwrap import indent
from typing import Any

from sessions_app.log.event import Event
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import find_session, read_events
from sessions_app.log.token_count import clip
from sessions_app.management.base import ConsoleCommand
from sessions_app.values import inert

POLL_SECONDS = 0.2
SHOWN_CHARS = 2_000


class Command(ConsoleCommand):
    help = "Follow a session's thread."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("session")
        parser.add_argument("-n", type=int, default=20, help="begin with so many past events")
        parser.add_argument("--no-follow", action="store_true", help="stop at the end")

    def handle(self, *, n: int, no_follow: bool, **options: Any) -> None:
        session = find_session(options["session"])
        cursor = max(0, session.last_seq - max(0, n))
        while True:
            for event in read_events(session, after=cursor):
                self.stdout.write(_readable(event))
                cursor = event.seq
            self.stdout.flush()
            if no_follow:
                return
            time.sleep(POLL_SECONDS)


def _readable(event: Event) -> str:
    body = event.body
    if isinstance(body, ModelCall):
        tokens = f"{body.usage.input:,}" if body.usage else f"~{body.estimate:,}"
        text = f"{body.purpose}, {body.model}, {tokens} tokens, {body.latency_ms:,} ms {body.error}"
    else:
        text = body.content() if body else event.stored
    heading = f"{event.seq:>6}  {event.time.astimezone():%Y-%m-%d %H:%M:%S}  {event.event_type}"
    # Indented, so that no text can pass for the heading of another event.
    return inert(f"{heading}  {event.actor}\n") + indent(
        inert(clip(text, SHOWN_CHARS, " […] ")), " " * 8
    )
