"""Released names that have no successor of the same shape. Only `released_names` leads here."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from agents_app.events import ApprovalDecided
from agents_app.models import Run
from agents_app.oversight.inbox import request_approval
from agents_app.oversight.rules import Judgement
from agents_app.runs.progress import CallState
from memory_app.retrieval.ranking import company
from sessions_app.log.event import Event
from sessions_app.log.files.scratch import Scratch
from sessions_app.search.index import IndexEntry
from sessions_app.search.ranking import Ranking, Score, best_first
from sessions_app.search.terms import Query
from sessions_app.transfer.formats import chat
from sessions_app.transfer.formats.transcript import Reading
from sessions_app.transfer.growth import StagedTranscript, mark_of
from sessions_app.transfer.importing import Outcome, import_files
from sessions_app.transfer.json_file import JsonValue
from sessions_app.transfer.sources import Read, Source, Sources
from sessions_app.transfer.transcripts import stage
from sessions_app.values import JsonObject
from sessions_app.work.dispatch import JOBS, URGENT


def ask_permission(
    run: Run, state: CallState, arguments: JsonObject, judgement: Judgement, said: Event | None
) -> None:
    edited = replace(state, decision=ApprovalDecided.model_construct(arguments=arguments))  # type: ignore[call-arg]
    request_approval(run.agent, run.session, edited, judgement, said)


def rank(
    entries: Sequence[IndexEntry], weights: Mapping[str, float], identifiers: frozenset[str]
) -> list[IndexEntry]:
    by_key = {entry.key: entry for entry in entries}
    ranking = Ranking(Query(tuple(weights), identifiers), weights, lambda *pair: 1, by_key)
    scores = {key: score for key, score in ranking.scores().items() if score.words}
    return sorted(map(by_key.__getitem__, best_first(scores)), key=ranking.exactness, reverse=True)


def score_all(
    entries: Mapping[int, IndexEntry],
    weights: Mapping[str, float],
    identifiers: frozenset[str],
    cosines: Mapping[int, float],
    scopes: Mapping[int, int],
) -> dict[int, Score]:
    def closeness(one: IndexEntry, other: IndexEntry) -> float:
        has_words, cosine = not one.terms.isdisjoint(weights), cosines.get(one.key, 0)
        is_near = scopes[one.key] == scopes[other.key]
        return is_near * company(one, other, has_words=has_words, cosine=cosine)

    query = Query(tuple(weights), identifiers)
    return Ranking(query, weights, closeness, dict(entries), dict(cosines)).scores()


class Lane:
    """Lets at most `width` threads work at once. Any other leaves its job to them."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._lock = threading.Lock()
        self._working = 0
        self._waiting: dict[int, None] = {}

    def run(self, work: Callable[[int], None], job_id: int) -> None:
        with self._lock:
            if len(self._waiting) < MAX_WAITING:
                self._waiting[job_id] = None
        while True:
            with self._lock:
                if self._working >= self.width or not self._waiting:
                    return
                del self._waiting[job_id := next(iter(self._waiting))]
                self._working += 1
            try:
                work(job_id)
            finally:
                with self._lock:
                    self._working -= 1


MAX_WAITING = 1_000
TASKS = {URGENT: "run_urgent_job", JOBS: "run_job"}
USE_CHAT_COMPLETIONS = "The gateway speaks Chat Completions, Responses and Anthropic Messages."


def import_file(
    read: Read, filename: str, *, actor: str, on_stored: Callable[[int], None] = lambda count: None
) -> Iterator[Outcome]:
    source = Source(filename, 0, lambda: nullcontext(read))
    return import_files(Sources([source], Counter()), actor=actor, on_stored=on_stored)


def read_transcript(
    transcript: JsonValue, scratch: Scratch, *, label: str, actor: str
) -> StagedTranscript:
    notes: Counter[str] = Counter()
    [read] = chat.read(transcript, Reading(scratch, notes))
    mark = mark_of(read, "", scratch.count, ())
    staged = StagedTranscript(scratch, f"chat-{mark}", notes=notes)
    stage([read], staged, mark, label=label, actor=actor)
    return staged
