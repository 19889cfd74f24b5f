"""Reads a session's log a batch at a time, and has a model propose memories from it.

The cursor moves in the transaction that stores the batch's memories, so nothing is read twice
to any effect, and nothing is skipped.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone

from memory_app import store
from memory_app.content import MAX_CHARS, Content, substance
from memory_app.events import MemoriesWritten, Outcome, Quoted
from memory_app.learning.answers import AnswerParser, BadAnswer, words_of
from memory_app.learning.authorship import PEOPLE, has_read_outside_text, own_words, vouches
from memory_app.learning.consolidation import Consolidator, outcome_of
from memory_app.learning.request import (
    PROMPT,
    PURPOSE,
    VERSION,
    ExtractionBatch,
    lines_of,
    request_of,
    source_lines,
)
from memory_app.learning.review import Review
from memory_app.models import Cursor, Memory, Status
from memory_app.placement.quoting import fit, last_seen, texts_seen
from memory_app.retrieval.search import search_memories
from memory_app.scopes import own_scope, scopes_of
from sessions_app.context.model_calls import Attempt, Meter, call_model
from sessions_app.context.size import size_of_text
from sessions_app.context.transcript import Line
from sessions_app.db.prepared import prepared_update
from sessions_app.llm.connections import request_room
from sessions_app.llm.errors import ContextOverflow
from sessions_app.llm.spec import Connection
from sessions_app.log.append import CONSOLE, append, locked
from sessions_app.log.packing import stored_form
from sessions_app.log.read import events_at, head_seq, read_backwards
from sessions_app.log.token_count import estimate
from sessions_app.models import Session
from sessions_app.warnings import warn

BATCH_TOKENS = 8_000
MIN_ROOM = 150
MAX_EVENTS = 5_000
"""How far one look reads ahead."""
MAX_BAD_ANSWERS = 8
KNOWN_PER_LINE = 4
LINES_LOOKED_UP = 20
WAIT_WITHOUT_PEOPLE = timedelta(hours=1)


@dataclass(frozen=True)
class Extractor:
    session: Session
    connect: Callable[[], Connection]
    meter: Meter
    idle: timedelta
    reviews: Collection[Review]
    zone: str = "UTC"

    def advance(self) -> datetime | None:
        """Read the next batch if it is due. Return when to come back, if there is more."""
        cursor = cursor_of(self.session)
        head = head_seq(self.session)
        through = self._reach(cursor.seq, head)
        lines, full = _take(self.session, cursor.seq, through, BATCH_TOKENS)
        if not lines:
            skip_to(self.session, through)
            return timezone.now() if through < head else None
        if not full and through == head and (due := self._due(cursor, lines)) > timezone.now():
            return due

        connection = self.connect()
        self._extract(connection, cursor, self._batch(connection, cursor, through))
        return timezone.now()

    def _reach(self, after: int, head: int) -> int:
        """Choose the last `seq` to read: a run's end if possible, which says if it was quiet."""
        if head - after <= MAX_EVENTS:
            return head
        ends = read_backwards(self.session, after + MAX_EVENTS, after, 1, event_type="RUN_ENDED")
        return next((event.seq for event in ends), after + MAX_EVENTS)

    def _due(self, cursor: Cursor, lines: Sequence[Line]) -> datetime:
        spoken = [line.event for line in lines if line.event.event_type in PEOPLE]
        if not spoken:
            return lines[0].event.time + WAIT_WITHOUT_PEOPLE
        if spoken[0].seq <= cursor.hurry_through:
            return spoken[0].time
        return spoken[-1].time + self.idle

    def _batch(self, connection: Connection, cursor: Cursor, through: int) -> ExtractionBatch:
        window = request_room(connection.spec) or 2 * BATCH_TOKENS
        free = int(window * 0.9) - size_of_text(PROMPT + cursor.complaint).ceiling - 50
        # A model that failed on a long batch may do better with a shorter one.
        room = max(MIN_ROOM, min(BATCH_TOKENS, free * 3 // 4) >> min(cursor.bad_answers // 2, 2))
        lines, full = _take(self.session, cursor.seq, through, room)
        batch = ExtractionBatch(
            after=cursor.seq,
            sources=tuple(line.event.seq for line in lines),
            through=lines[-1].event.seq if full else through,
            room=room,
            known=self._known(lines, min(BATCH_TOKENS, free) // 4),
            complaint=cursor.complaint,
            zone=self.zone,
        )
        # The request is rebuilt from what the log holds, which is masked.
        return ExtractionBatch.model_validate(stored_form(batch))

    def _known(self, lines: Sequence[Line], tokens: int) -> tuple[Quoted, ...]:
        """The memories that these events are most likely to repeat or contradict."""
        people_first = sorted(lines, key=lambda line: line.event.event_type not in PEOPLE)
        places: dict[int, list[Memory]] = {}
        for line in people_first[:LINES_LOOKED_UP]:
            words = words_of(line.event)[:2000]
            hits = search_memories(words, scopes_of(self.session), KNOWN_PER_LINE).hits
            for place, hit in enumerate(hits):
                places.setdefault(place, []).append(hit.memory)
        # "Now at 10" names nothing, but is about what the session was last reminded of.
        recalled = last_seen(self.session, KNOWN_PER_LINE)
        ranked = [*places.pop(0, []), *recalled, *(m for rest in places.values() for m in rest)]
        return tuple(quoted for _, quoted in fit(dict.fromkeys(ranked), tokens))

    def _extract(self, connection: Connection, cursor: Cursor, batch: ExtractionBatch) -> None:
        lines = lines_of(self.session, batch)
        attempt = self._ask(connection, batch, lines)
        try:
            if isinstance(attempt.error, ContextOverflow):
                raise BadAnswer("The request was too long for the model.")
            if attempt.error and attempt.error.blames_request:
                raise BadAnswer("The provider refused the request.")
            if attempt.error:
                raise attempt.error
            assert attempt.reply is not None
            events = {line.event.seq: line.event for line in lines}
            shown = {known.id for known in batch.known}
            parser = AnswerParser(self.session, events, shown, self.zone, cursor.scope)
            proposals, rejections = parser.read(attempt.reply)
        except BadAnswer as complaint:
            if cursor.bad_answers + 1 >= MAX_BAD_ANSWERS:
                self._send_to_review(batch, lines, str(complaint))
                return
            row = Cursor.objects.filter(pk=cursor.pk, seq=batch.after)
            row.update(bad_answers=F("bad_answers") + 1, complaint=str(complaint))
            raise

        others = "\n".join(line.text for line in lines if not vouches(self.session, line.event))
        consolidator = Consolidator(
            self.session,
            self.reviews,
            known=[*(known.text for known in batch.known), *texts_seen(self.session)],
            outside=substance(others) if has_read_outside_text(self.session) else None,
        )
        self._commit(batch, lambda: [*map(consolidator.settle, proposals), *rejections])

    def _ask(
        self, connection: Connection, batch: ExtractionBatch, lines: Sequence[Line]
    ) -> Attempt:
        request = request_of(connection.profile, batch, lines)
        size = estimate(request.system) + estimate(request.messages[0].text)
        self.meter.permit(size)
        attempt = call_model(
            connection,
            request,
            purpose=PURPOSE,
            version=VERSION,
            built_at=batch.through,
            estimate=size,
            inputs=batch.model_dump(),
        )
        with locked(self.session):
            append(self.session, attempt.draft(blank=self._was_redacted(batch)))
            self.meter.charge(attempt.record)
        return attempt

    def _send_to_review(
        self, batch: ExtractionBatch, lines: Sequence[Line], complaint: str
    ) -> None:
        """Give up on a batch, and put people's messages in the review queue as they were written.

        Asking for ever would cost for ever, and delay every later batch.
        """
        spoken = [line.event for line in lines if line.event.event_type in PEOPLE]
        reason = "The model gave no usable answer, so this is the message as it was written."
        scope = cursor_of(self.session).scope or own_scope(self.session)

        def propose() -> list[Outcome]:
            outcomes = []
            for event in spoken:
                if text := own_words(event).strip()[: MAX_CHARS // 2]:
                    content = Content.checked(text=text, scope=scope)
                    new = store.New(content, Status.PROPOSED, review_reason=reason)
                    [memory] = store.add([new], actor=CONSOLE, action="proposed")
                    store.cite(memory, self.session, [event])
                    outcomes.append(outcome_of("proposed", memory))
            return outcomes

        self._commit(batch, propose)
        warn(
            self.session,
            "extractor",
            f"The model gave {MAX_BAD_ANSWERS} unusable answers when asked for the memories in "
            f"events {batch.after + 1} to {batch.through}. {complaint} What people said there "
            "waits in the review queue. A stronger summary_model may do better.",
        )

    def _commit(self, batch: ExtractionBatch, write: Callable[[], list[Outcome]]) -> None:
        with locked(self.session):
            if self._was_redacted(batch):
                return
            row = Cursor.objects.filter(session=self.session, seq=batch.after)
            if row.update(seq=batch.through, bad_answers=0, complaint="") and (outcomes := write()):
                written = MemoriesWritten(outcomes=tuple(outcomes))
                append(self.session, written, actor=f"agent:{self.session.agent}")

    def _was_redacted(self, batch: ExtractionBatch) -> bool:
        """Whether something that the model was shown has been redacted meanwhile."""
        known = Memory.objects.filter(pk__in=[memory.id for memory in batch.known])
        sources = events_at(self.session, batch.sources)
        return known.count() < len(batch.known) or any(event.redacted for event in sources)


def cursor_of(session: Session) -> Cursor:
    return Cursor.objects.get_or_create(session=session)[0]


def skip_to(session: Session, seq: int) -> None:
    if not _move_cursor(session.pk, seq):
        _move_cursor(cursor_of(session).session_id, seq)


@prepared_update
def _move_cursor(session_id: int, seq: int) -> tuple[QuerySet[Cursor], dict[str, Any]]:
    return Cursor.objects.filter(session_id=session_id, seq__lt=seq), {"seq": seq}


def _take(session: Session, after: int, through: int, room: int) -> tuple[list[Line], bool]:
    """The lines that fit, at least one, and whether any were left over."""
    lines: list[Line] = []
    left = room
    for line in source_lines(session, after, through, room):
        left -= size_of_text(line.text).ceiling + 2
        if left < 0 and lines:
            return lines, True
        lines.append(line)
    return lines, False
