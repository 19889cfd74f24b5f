"""`harness verify`"""

from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.core.management import CommandError

from sessions_app.context.rebuild import rebuild
from sessions_app.log.audit import audit_log
from sessions_app.log.files.stores import Unreachable
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import find_session, read_events
from sessions_app.log.verify import Fault, first_fault
from sessions_app.management.base import ConsoleCommand
from sessions_app.models import AUDIT_LOG, Session


class Command(ConsoleCommand):
    help = "Check hash chains and blobs, and rebuild every recorded request."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("sessions", nargs="*", metavar="SESSION", help="by default, all")

    def handle(self, *, sessions: list[str], **options: Any) -> None:
        named = [audit_log() if name == AUDIT_LOG else find_session(name) for name in sessions]
        chosen = named or list(Session.with_audit_log.order_by("pk"))
        tally: Counter[str] = Counter()
        for session in chosen:
            try:
                for fault in _faults(session, tally):
                    self.stdout.write(f"{session.name}: event {fault.seq} {fault.problem}.")
                    tally["faults"] += 1
            except Unreachable as error:
                self.stdout.write(f"{session.name}: not checked. {error}")
                tally["unchecked"] += 1
        if tally["faults"]:
            raise CommandError(f"The log does not verify: {tally['faults']} fault(s).")
        if tally["unchecked"]:
            raise CommandError(f"{tally['unchecked']} session(s) could not be checked.")

        self.stdout.write(
            f"OK: {len(chosen):,} sessions, {tally['events']:,} events, "
            f"{tally['matches']:,} requests rebuilt exactly."
        )
        if tally["redacted"]:
            self.stdout.write(f"{tally['redacted']:,} requests held something since redacted.")
        if tally["unsupported"]:
            self.tell(
                f"{tally['unsupported']:,} requests are of a kind that cannot be rebuilt here."
            )


def _faults(session: Session, tally: Counter[str]) -> Iterator[Fault]:
    if fault := first_fault(session):
        yield fault
        return
    tally["events"] += session.last_seq
    for event in read_events(session, through=session.last_seq, event_type="MODEL_CALL"):
        call = event.body
        verdict = rebuild(session, call).verdict if isinstance(call, ModelCall) else "unsupported"
        tally[verdict] += 1
        if verdict == "differs":
            yield Fault(event.seq, "records a request that the log no longer rebuilds")
