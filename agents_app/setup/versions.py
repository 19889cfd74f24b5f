"""The versions of an agent's definition, and what each one changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice, takewhile

from agents_app.definition.agent import AgentDefinition
from agents_app.models import Agent, Version
from agents_app.setup.changes import describe_changes
from agents_app.setup.export import agent_as_toml
from sessions_app.errors import NotFound
from sessions_app.masking.mask import mask_text

MAX_DIFF_LINES = 400


@dataclass(frozen=True)
class DiffLine:
    sign: str
    """`+`, `-`, a space for a line that stayed, or `…` for several."""
    before: str = ""
    changed: str = ""
    """Of a line that was reworded, the part that differs."""
    after: str = ""

    def __str__(self) -> str:
        return self.sign + self.before + self.changed + self.after


@dataclass(frozen=True)
class VersionDiff:
    version: Version
    sentences: list[str]
    lines: list[DiffLine]


def latest_version(agent: Agent) -> Version:
    return agent.versions.latest("number")


def find_version(agent: Agent, number: int) -> Version:
    version = agent.versions.filter(number=number).first()
    if version is None:
        raise NotFound(f"{agent.name} has no version {number}.")
    return version


def erase_old_versions(agent_name: str) -> None:
    """Delete all versions but the newest, since they may hold words that are being redacted."""
    versions = Version.objects.filter(agent__name=agent_name)
    if newest := versions.order_by("number").last():
        versions.filter(number__lt=newest.number).delete()


def change_in(version: Version) -> VersionDiff:
    agent = version.agent
    previous = agent.versions.filter(number=version.number - 1).first()
    old, new = previous.definition if previous else None, version.definition
    first = "Created." if version.number == 1 else "A redaction erased the versions before this."
    sentences = [mask_text(each) for each in describe_changes(old, new)] if old else [first]
    return VersionDiff(version, sentences, changed_lines(agent.name, old, new))


def changed_lines(name: str, old: AgentDefinition | None, new: AgentDefinition) -> list[DiffLine]:
    before = agent_as_toml(name, old).splitlines() if old else []
    return diff_of(before, agent_as_toml(name, new).splitlines())


def diff_of(old: list[str], new: list[str], context: int = 2) -> list[DiffLine]:
    """List the lines that differ, each with so many lines of `context` around it."""
    diff = _diff(old, new, context)
    return [*islice(diff, MAX_DIFF_LINES)] + [DiffLine("…")] * bool(next(diff, None))


def _diff(old: list[str], new: list[str], context: int) -> Iterator[DiffLine]:
    for index, group in enumerate(SequenceMatcher(None, old, new).get_grouped_opcodes(context)):
        if index:
            yield DiffLine("…")
        for kind, old_start, old_end, new_start, new_end in group:
            gone, come = old[old_start:old_end], new[new_start:new_end]
            if kind == "equal":
                yield from (DiffLine(" ", line) for line in gone)
            elif len(gone) == len(come):
                for was, now in zip(gone, come, strict=True):
                    yield from _reworded(was, now)
            else:
                yield from (DiffLine("-", line) for line in gone)
                yield from (DiffLine("+", line) for line in come)


def _reworded(was: str, now: str) -> Iterator[DiffLine]:
    start = _shared_words(was, now)
    ending = _shared_words(was[start:][::-1], now[start:][::-1])
    for sign, line in (("-", was), ("+", now)):
        end = len(line) - ending
        yield DiffLine(sign, line[:start], line[start:end], line[end:])


def _shared_words(one: str, other: str) -> int:
    """Count the characters of the whole words that both strings begin with."""
    same = takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))
    return one.rfind(" ", 0, sum(1 for _ in same)) + 1
