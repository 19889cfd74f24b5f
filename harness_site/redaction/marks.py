"""The secret words that an admin marks, and the search for all that holds them.

They live only as long as the request. What is stored names places, never words.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote

from harness_site.redaction.places import Place, events_in, words_of
from memory_app.models import Revision
from sessions_app.errors import Invalid, TooLarge
from sessions_app.log.files.stores import Damaged
from sessions_app.log.payloads import Redacted
from sessions_app.log.rows import all_rows
from sessions_app.models import BlobReference, Session
from sessions_app.values import dumps, well_formed

MAX_WORDS = 20
SHORTEST, LONGEST = 4, 500
MAX_MATCHES = 10_000
AROUND = 100
"""How many characters an excerpt shows on each side of a match."""


class Marks:
    """Matches the words in any case, also inside longer ones, and as JSON or a URL spells them."""

    def __init__(self, words: Iterable[str] = ()) -> None:
        wanted = {well_formed(word).strip() for word in words} - {""}
        if len(wanted) > MAX_WORDS:
            raise TooLarge(f"Mark at most {MAX_WORDS} secret words at a time.")
        if not all(SHORTEST <= len(word) <= LONGEST for word in wanted):
            raise Invalid(f"A secret word must have from {SHORTEST} to {LONGEST} characters.")
        forms = {form for word in wanted for form in (word, dumps(word)[1:-1], quote(word, ""))}
        self._forms = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile(f"({'|'.join(map(re.escape, self._forms)) or '(?!)'})", re.I)

    def __bool__(self) -> bool:
        return bool(self._forms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Marks) and set(self._forms) == set(other._forms)

    def are_in(self, texts: Iterable[str]) -> bool:
        return any(map(self._pattern.search, texts))

    def hidden_in(self, text: str, stand_in: str) -> str:
        return self._pattern.sub(stand_in, text)

    def excerpt(self, text: str) -> list[str]:
        """The text around the first match, as before, match and after. Empty if there is none."""
        if not (found := self._pattern.search(text)):
            return []
        # Other matches are hidden first, or the cut could leave part of one.
        before, after = text[: found.start()], self.hidden_in(text[found.end() :], "[marked]")
        return [
            "…" * (len(before) > AROUND) + before[-AROUND:],
            found[0],
            after[:AROUND] + "…" * (len(after) > AROUND),
        ]

    def events(self) -> dict[Place, int]:
        """The events of every session that hold a word, each with when it was stored."""
        found = {}
        for session, events in events_in(set(self._candidates())):
            for event in events:
                with suppress(Damaged):
                    if self.are_in(words_of(event)):
                        found[Place(session.pk, event.seq)] = event.timestamp
            if len(found) > MAX_MATCHES:
                raise TooLarge(f"Over {MAX_MATCHES:,} events hold these words. Mark rarer ones.")
        return found

    def revisions(self) -> list[Revision]:
        """The revisions of any memory that hold a word."""
        rows = Revision.objects.iterator() if self else ()
        return [each for each in rows if self.are_in(wording_of(each))]

    def _candidates(self) -> Iterator[Place]:
        """The rows that mention a word, and those whose payloads the database cannot see."""
        if not self:
            return
        rows = all_rows().unredacted().filter(session__in=Session.objects.values("pk"))
        rows = rows.exclude(event_type=Redacted.event_type)
        mentions = (rows.mentioning(form) for form in self._forms)
        for each in (*mentions, rows.archived(), BlobReference.objects.all()):
            yield from map(Place._make, each.values_list("session_id", "seq"))


def wording_of(revision: Revision) -> list[str]:
    return [str(revision.state.get("text", "")), *map(str, revision.state.get("entities", ()))]
