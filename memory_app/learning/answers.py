"""Reads the extractor's answer. Nothing in it is believed until it has been checked."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any, get_args
from zoneinfo import ZoneInfo

from memory_app.content import MAX_ENTITIES, Content, storable_text, substance
from memory_app.events import Outcome
from memory_app.learning.authorship import PEOPLE, own_words
from memory_app.learning.consolidation import MAX_PROPOSAL_CHARS, Proposal, Relation
from memory_app.learning.grounding import DATE
from memory_app.models import Kind
from memory_app.scopes import SHARED, own_scope
from sessions_app.errors import Invalid, ModelError
from sessions_app.log.event import Event
from sessions_app.messages import Reply
from sessions_app.models import Session
from sessions_app.search.stems import fold, lowered

MAX_PROPOSALS = 30
_JSON_STARTS = re.compile(r'(?:\[\s*)?\{\s*"|^\s*\[\s*]', re.MULTILINE)
_SPEAKER = re.compile(r"^\s*(?:\[\d+] )?(?:User|Feedback from your operator): ")
_RELATIVE = re.compile(
    r"\b(?:today|tonight|tomorrow|yesterday|(?:next|last|this) (?:week|weekend|month|year|\w+day)"
    r"|heute|gestern|(?<!am )(?<!jeden )(?:über)?morgen|aujourd|demain|hoy|ayer|(?<!la )mañana|hoje"
    r"|ontem|amanhã|oggi|ieri|domani|сегодня|вчера|(?:после)?завтра|اليوم|امس|غدا)\b"
    "|今天|昨天|明天|今日|昨日|明日|오늘|어제|내일"
)


class BadAnswer(ModelError):
    """The model answered, but with nothing that can be used."""


@dataclass(frozen=True)
class AnswerParser:
    session: Session
    events: Mapping[int, Event]
    known: Collection[int]
    zone: str = "UTC"
    scope: str = ""
    """If given, the model cannot choose another."""

    def read(self, reply: Reply) -> tuple[list[Proposal], list[Outcome]]:
        """The valid proposals, and the rejections of the rest."""
        proposals, rejections = [], []
        for item in _items(reply):
            try:
                proposals.append(self._proposal(item))
            except Invalid as mistake:
                text = item.get("text", "") if isinstance(item, dict) else item
                shown = storable_text(str(text))[:200]
                rejections.append(Outcome(result="rejected", text=shown, reason=str(mistake)))
        if rejections and not proposals:
            raise BadAnswer(rejections[0].reason)
        return proposals, rejections

    def _proposal(self, item: Any) -> Proposal:
        text = item.get("text") if isinstance(item, dict) else None
        if not isinstance(text, str) or len(text) > MAX_PROPOSAL_CHARS or not substance(text):
            raise Invalid(f'A memory needs a "text" of up to {MAX_PROPOSAL_CHARS:,} characters.')
        cited = [_number(each) for each in _listed(item.get("sources"))]
        if not cited or not all(seq in self.events for seq in cited):
            raise Invalid('A memory needs "sources": numbers of the events that were shown.')
        sources = [self.events[seq] for seq in dict.fromkeys(cited)]
        if all(substance(text).isdisjoint(substance(words_of(event))) for event in sources):
            raise Invalid("A memory must say what its sources say.")

        names = [each for each in _listed(item.get("entities")) if isinstance(each, str)]
        named = [name for name in names if len(name) <= 80 and fold(name) in fold(text)]
        wider = {"shared": SHARED, "agent": f"agent:{self.session.agent}"}
        spoken = [event for event in sources if event.event_type in PEOPLE] or sources
        said = spoken[-1].time.astimezone(ZoneInfo(self.zone))
        content = Content.checked(
            text=_with_its_day(_SPEAKER.sub("", text).strip(), said),
            scope=self.scope or wider.get(str(item.get("scope")), own_scope(self.session)),
            kind=item["kind"] if item.get("kind") in Kind.values else Kind.FACT,
            entities=named[:MAX_ENTITIES],
            importance=min(_number(item.get("importance")) or 3, 5),
            valid_until=_end_of_day(item.get("until"), said),
        )
        for relation in get_args(Relation):
            if (other := _number(item.get(relation))) in self.known:
                return Proposal(content, sources, relation, other)
        return Proposal(content, sources)


def _items(reply: Reply) -> list[Any]:
    """Find the list of memories in a reply, which models wrap in code fences and remarks."""
    if reply.finish == "refusal":
        raise BadAnswer("It was declined or filtered. Give only the memories that you can.")
    if reply.finish != "stop":
        raise BadAnswer("It was not finished. Give fewer memories.")
    found = _JSON_STARTS.search(reply.text)
    before = reply.text[: found.start() if found else None]
    try:
        answer, _ = json.JSONDecoder().raw_decode(reply.text.removeprefix(before).lstrip())
    except (ValueError, RecursionError):
        raise BadAnswer("It was not valid JSON.") from None
    items = answer
    if isinstance(answer, dict):
        items = [answer] if "text" in answer else answer.get("memories")
    if not isinstance(items, list):
        raise BadAnswer('It had no list of "memories".')
    if not items and before.rpartition("\n")[2].strip() not in ("", "```", "```json"):
        # In mid-sentence it is the instructions, repeated back, and would pass over the batch.
        raise BadAnswer("It was not JSON alone.")
    if len(items) > MAX_PROPOSALS:
        raise BadAnswer(f"It had more than {MAX_PROPOSALS} memories.")
    return items


def _with_its_day(text: str, said: datetime) -> str:
    """Add the day on which it was said to a text that still counts from that day."""
    is_relative = _RELATIVE.search(lowered(text)) and not DATE.search(text)
    return f"{text} (said on {said:%Y-%m-%d})" if is_relative else text


def words_of(event: Event) -> str:
    if event.event_type in PEOPLE:
        return own_words(event)
    return event.body.content() if event.body else ""


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _number(value: Any) -> int:
    """Read 12, "12", "[12]" or "memory 12" as 12. Anything else is zero, which numbers nothing."""
    written = re.fullmatch(r"\[?'?(?:memory |event )?([0-9]{1,18})'?]?", str(value))
    return int(written[1]) if written else 0


def _end_of_day(value: Any, said: datetime) -> datetime | None:
    """Read a date as its last second. The day it was said, or earlier, is ignored as a slip."""
    with suppress(ValueError):
        end = datetime.combine(date.fromisoformat(str(value)[:10]), time(23, 59, 59), said.tzinfo)
        if end.date() > said.date() and end.year < 9000:
            return end
    return None
