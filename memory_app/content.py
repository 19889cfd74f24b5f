"""What a memory says, as a checked value. No text reaches the store except through `Content`."""

import re
from datetime import UTC, datetime
from hashlib import sha256
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator

from memory_app.models import Kind, Memory
from memory_app.scopes import is_scope
from sessions_app.context.transcript import identifiers
from sessions_app.errors import Invalid, explain
from sessions_app.masking.mask import contains_mask, mask_text
from sessions_app.search.english import STOP_WORDS
from sessions_app.search.stems import fold, stem
from sessions_app.search.terms import terms_of
from sessions_app.values import Value, well_formed

MAX_CHARS = 10_000
MAX_ENTITIES = 20


def _in_utc(moment: datetime) -> datetime:
    if not 1900 <= moment.year <= 9000:
        raise ValueError("Expected a year from 1900 to 9000")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def storable_text(text: str) -> str:
    """Mask the text, and replace the characters that a database refuses."""
    return mask_text(well_formed(text).replace("\0", "\ufffd"))


Moment = Annotated[datetime, AfterValidator(_in_utc)]


class Content(Value):
    text: str = Field(max_length=MAX_CHARS)
    scope: str
    kind: Kind = Kind.FACT
    entities: tuple[Annotated[str, Field(max_length=80)], ...] = Field((), max_length=MAX_ENTITIES)
    importance: int = Field(3, ge=1, le=5)
    valid_from: Moment | None = None
    valid_until: Moment | None = None

    @classmethod
    def checked(cls, **fields: Any) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise Invalid(explain(error.errors())) from None

    @field_validator("text", mode="before")
    @classmethod
    def _masked(cls, text: object) -> object:
        if not isinstance(text, str) or len(text) > MAX_CHARS:
            return text
        if not text.strip():
            raise ValueError("A memory needs some text")
        return storable_text(text)

    @field_validator("scope")
    @classmethod
    def _is_a_scope(cls, name: str) -> str:
        if not is_scope(name):
            raise ValueError("Expected shared, agent:NAME or user:ID")
        return name

    @field_validator("entities")
    @classmethod
    def _folded(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        masked = (storable_text(name) for name in names)
        return tuple(sorted({_entity(name) for name in masked if not contains_mask(name)} - {""}))

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.valid_from and self.valid_until and self.valid_until <= self.valid_from:
            raise ValueError("valid_until must be later than valid_from")
        return self

    @property
    def about(self) -> list[str]:
        """The entities that were given, and the ids, hosts and addresses that the text names."""
        return sorted(list(dict.fromkeys((*self.entities, *named_in(self.text))))[:MAX_ENTITIES])


def named_in(text: str) -> list[str]:
    return [_entity(word) for word in identifiers(text) if not word.isdigit()]


def content_of(memory: Memory) -> dict[str, Any]:
    """The fields of a `Content`, as the memory has them now."""
    return {
        "text": memory.text,
        "scope": memory.scope.name,
        "kind": memory.kind,
        "entities": sorted(entity.name for entity in memory.entities.all()),
        "importance": memory.importance,
        "valid_from": memory.valid_from,
        "valid_until": memory.valid_until,
    }


def fingerprint(text: str) -> str:
    """Hash a text, ignoring case, spacing and the punctuation of a sentence."""
    words = re.sub(r"[.,;:!]+(?=\s|$)", "", fold(text)).split()
    return sha256(" ".join(words).encode()).hexdigest()[:32]


def _entity(name: str) -> str:
    return " ".join(fold(name).replace(",", " ").split())[:80]


FRAMING = """
    user operator agent person customer prefer preference like want wish ask say state mention
    tell remember note name call must please now currently instead use
"""
NEGATIONS = "no not never nor none cannot without avoid"
_EMPTY = frozenset(map(stem, (*STOP_WORDS, *FRAMING.split(), *NEGATIONS.split())))


def substance(text: str) -> frozenset[str]:
    """The terms that carry a statement, without those that only frame it."""
    return terms_of(text) - _EMPTY
