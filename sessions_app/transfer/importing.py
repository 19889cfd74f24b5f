"""Imports files, and stores every session of them that is whole."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath

from sessions_app import hooks
from sessions_app.errors import Refusal
from sessions_app.log.audit import audit
from sessions_app.log.files.scratch import Scratch
from sessions_app.transfer.formats.transcript import Message, Reading, Transcript
from sessions_app.transfer.growth import StagedTranscript, mark_of
from sessions_app.transfer.json_file import Broken, blaming, read_values
from sessions_app.transfer.sorting import KNOWN_FORMATS, NoTranscript, Sorter
from sessions_app.transfer.sources import Read, Source, Sources
from sessions_app.transfer.staging import ImportedSession, StagedSession, name_under
from sessions_app.transfer.transcripts import stage
from sessions_app.values import well_formed

MAX_NAMED_FILES = 3


@dataclass(frozen=True)
class Note:
    """Something that was imported, but not as the file had it, or that was skipped."""

    text: str
    times: int


Outcome = ImportedSession | Broken | Note


def _ignore(count: int) -> None:
    pass


def import_files(
    sources: Sources,
    *,
    actor: str,
    agent: str = "",
    on_read: Callable[[int], None] = _ignore,
    on_stored: Callable[[int], None] = _ignore,
) -> Iterator[Outcome]:
    """Import as far as the caller iterates. With `agent`, the sessions become its history.

    `on_read` is told of the bytes that are read, and `on_stored` of each batch of events.
    """
    if agent:
        hooks.check_history(agent=agent)
    with closing(Scratch()) as scratch:
        run = _Import(Reading(scratch, Counter(sources.notes)), actor, agent, on_read, on_stored)
        for source in sources.files:
            yield from run.read(source)
        yield from run.finish()
    if len(run.skipped) == len(sources.files):
        yield Broken(1, f"No file in it is a transcript. {KNOWN_FORMATS}")
    yield from (Note(text, times) for text, times in run.reading.notes.items())
    if run.skipped:
        names = ", ".join(run.skipped[:MAX_NAMED_FILES])
        yield Note(f"A file with no transcript was skipped, such as {names}.", len(run.skipped))


@dataclass
class _Import:
    reading: Reading
    actor: str
    agent: str
    on_read: Callable[[int], None]
    on_stored: Callable[[int], None]
    skipped: list[str] = field(default_factory=list)
    taken: set[str] = field(default_factory=set)
    """The sessions that this import's transcripts have gone to."""
    parts: list[tuple[Source, Transcript]] = field(default_factory=list)
    """Of the latest session, which waits in case the next file holds a sub-agent of it."""

    def read(self, source: Source) -> Iterator[Outcome]:
        scratch, name = self.reading.scratch, well_formed(source.name)
        first_spool = next(scratch.spool_numbers)
        sorter = Sorter(self.reading, label=_label(source), actor=self.actor, agent=self.agent)
        try:
            with source.open() as read:
                for found in sorter.sessions(read_values(partial(self._read, read), scratch)):
                    if isinstance(found, NoTranscript) and source.is_among_others:
                        self.skipped.append(name[:200])
                    elif isinstance(found, Broken):
                        yield _within(source, found)
                    elif isinstance(found, Transcript):
                        yield from self._take(source, found)
                    else:
                        yield from self.finish()
                        yield self._stored(source, *found)
        except Refusal as refusal:
            yield _within(source, Broken(1, str(refusal)))
        if not self.parts:
            scratch.discard_before(next(scratch.spool_numbers))
        elif self.parts[0][0] is source:
            scratch.discard_before(first_spool)

    def finish(self) -> Iterator[Outcome]:
        """Store the session that waits."""
        waiting, self.parts = self.parts, []
        if not waiting:
            return
        source, first = min(waiting, key=lambda part: bool(part[1].sub_agent))
        scratch = self.reading.scratch
        try:
            with blaming(first.line):
                mark = mark_of(first, self.agent, partial(self._count, source), self.taken)
            staged = StagedTranscript(scratch, f"{first.kind}-{mark}", agent=self.agent)
            self.taken.add(name_under(self.agent, staged.name))
            label = f"{_label(source)}:{first.line}"
            parts = [_located(*part) for part in waiting]
            stage(parts, staged, mark, label=label, actor=self.actor)
        except Broken as broken:
            yield _within(source, broken)
        else:
            yield self._stored(source, first.line, staged)

    def _take(self, source: Source, transcript: Transcript) -> Iterator[Outcome]:
        session = (transcript.kind, transcript.identity)
        for _, part in self.parts:
            if (part.kind, part.identity) != session or part.sub_agent == transcript.sub_agent:
                yield from self.finish()
                break
        self.parts.append((source, transcript))
        if not isinstance(transcript.identity, str):
            yield from self.finish()

    def _stored(self, source: Source, line: int, staged: StagedSession) -> Outcome:
        try:
            stored = staged.store(self.on_stored)
        except Refusal as refusal:
            return _within(source, Broken(line, str(refusal)))
        finally:
            staged.events.discard()
        if stored.added:
            file = well_formed(PurePath(source.name).name[:200])
            audit(self.actor, "import.stored", stored.name, file=file, events=stored.added)
        self.reading.notes.update(staged.notes)
        return stored

    def _count(self, source: Source, digest: str) -> int:
        return self.reading.scratch.count(f"{id(source)} {digest}")

    def _read(self, read: Read, size: int) -> bytes:
        content = read(size)
        self.on_read(len(content))
        return content


def _label(source: Source) -> str:
    return well_formed(PurePath(source.name).stem[:30])


def _within(source: Source, broken: Broken) -> Broken:
    if source.is_among_others:
        broken.file = broken.file or well_formed(source.name)
    return broken


def _located(source: Source, transcript: Transcript) -> Transcript:
    """Have a fault name its own file, which need not be the session's first."""

    def messages() -> Iterator[Message]:
        try:
            yield from transcript.messages
        except Broken as broken:
            raise _within(source, broken) from None

    return replace(transcript, messages=messages())
