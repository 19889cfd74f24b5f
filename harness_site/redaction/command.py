"""What `harness redact` and `harness forget` share: two options, and how they report."""

from argparse import ArgumentParser
from collections.abc import Iterable

from django.core.management import CommandError

from harness_site.models import Redaction
from harness_site.redaction.leads import MAX_LEADS
from harness_site.redaction.places import Place
from harness_site.redaction.plan import Plan
from harness_site.redaction.reports import (
    Item,
    histories_of,
    items_at,
    items_of,
    quoted_matches,
    review_of,
)
from sessions_app.management.base import ConsoleCommand
from sessions_app.values import inert

NOTHING = "Nothing is held about that user."


class ErasingCommand(ConsoleCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--reason", default="", help="it is kept, so do not quote the words")
        parser.add_argument("--dry-run", action="store_true", help="only say what would be erased")

    def preview(self, plan: Plan, words: Iterable[str] = ()) -> None:
        self.stdout.write(f"This would erase {plan.extent}." if plan.extent else NOTHING)
        if plan.matches:
            self.stdout.write(f"Exact matches, {len(plan.matches):,} in all:")
            matches = quoted_matches(plan.matches[:MAX_LEADS], words)
            self._list(f"{item}: {excerpt}" for item, excerpt in matches)
            self.stdout.write("With their copies:")
        self._list(session.name for session in plan.sessions)
        self._list(items_at(plan.events, () if plan.scope else plan.memories))
        self._list(f"the history of memory {pk}" for pk in histories_of(plan.revisions))
        self._review(items_of(plan.leads[:MAX_LEADS]), len(plan.leads) > MAX_LEADS)

    def report(self, redaction: Redaction) -> None:
        if not redaction.finished_at:
            raise CommandError(
                f"Redaction {redaction.pk} is not finished. {inert(redaction.problem)} A running "
                "console keeps trying; otherwise run this again."
            )
        extent = redaction.extent
        self.stdout.write(f"Redaction {redaction.pk} erased {extent}." if extent else NOTHING)
        memories = () if redaction.forgets else redaction.memories
        self._list(items_at(map(Place._make, redaction.events), memories))
        self._list(f"the history of memory {pk}" for pk in histories_of(redaction.revisions))
        self._review(review_of(redaction), redaction.has_more_leads)

    def _review(self, items: Iterable[Item], has_more: bool) -> None:
        if lines := [f"{item}. {item.why}" for item in items]:
            self.stdout.write(f"To review{f', the likeliest {len(lines)}' * has_more}:")
            self._list(lines)

    def _list(self, lines: Iterable[object]) -> None:
        for line in lines:
            self.stdout.write(inert(f"  {line}"))
