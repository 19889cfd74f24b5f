"""The few things that an operator can ask of the stand-in, and the ways of saying them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

MAX_READ_CHARS = 4_000

_NUMBER_WORDS = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty"
).split()
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50}
_NOT = r"(?:never|not|no|don'?t|dont|cannot|can'?t|shouldn'?t|mustn'?t|avoid)"
_THINGS = r"(?:instances?|machines?|gpus?|nodes?|servers?)"
_FLEET = rf"(?:the|of|number|fleet|it|size|yourself|{_THINGS})"
# A number of instances, and not of dollars, percent or tasks.
_COUNT = rf"(\d{{1,4}})(?= (?:\w+ )?{_THINGS}\b|(?: (?:at|in|please|running|total|max)\b.*)?$)"
_GPU = r"\b(h100|a100|l40s|a10|l4)s?\b"
_INSTANCE = r"\bi-\d+\b"

_AT_MOST = [
    rf"\b{_NOT}\b.*\b(?:more than|over|above|beyond|past|exceed|exceeding) {_COUNT}",
    rf"\b(?:at most|up to|max(?:imum)?(?: of| is)?|only(?: run| use)?|down to) {_COUNT}",
    rf"\b(?:cap|limit)(?: {_FLEET})* (?:at|to|is|of) {_COUNT}",
    rf"\bmax(?:imum)? (?:number of )?{_THINGS} (?:is )?{_COUNT}",
    rf"\b(\d{{1,4}}) {_THINGS} (?:at most|max|maximum|tops|or fewer|or less)\b",
]
_ANOTHER_LIMIT = (
    r"\b(?:stop|kill|restart|pay|spend|costs?|price|budget|queue|pending|capacity|per|at least)\b"
    r"|\b(?:launch|start|add)\b.*\bat (?:once|a time)\b"
)
_NEW_CLAUSE = rf"(?:,|\band\b|\bbut\b) *(?={_NOT} |keep |make |you )|\b(?:because|since)\b"
_UNDER = rf"\b(?:fewer than|less than|under|below) {_COUNT}"


@dataclass(frozen=True)
class Wishes:
    cap: int | None = None
    banned: frozenset[str] = frozenset()
    """GPUs not to launch."""
    kept: frozenset[str] = frozenset()
    """Instances not to stop."""
    frozen: bool = False
    wary: bool = False
    """It does not take `active=false` for a lack of demand."""

    def phrases(self) -> list[str]:
        """Put the wishes in words that `heed` reads back to the same wishes."""
        noun = "instance" if self.cap == 1 else "instances"
        return [
            *([f"never run more than {self.cap} {noun}"] if self.cap is not None else []),
            *(f"never launch {gpu}" for gpu in sorted(self.banned)),
            *(f"never stop {instance}" for instance in sorted(self.kept)),
            *(["make no changes"] if self.frozen else []),
            *(["never trust the active flag"] if self.wary else []),
        ]


def strictest(several: Iterable[Wishes]) -> Wishes:
    every = list(several)
    return Wishes(
        cap=min((each.cap for each in every if each.cap is not None), default=None),
        banned=frozenset(gpu for each in every for gpu in each.banned),
        kept=frozenset(instance for each in every for instance in each.kept),
        frozen=any(each.frozen for each in every),
        wary=any(each.wary for each in every),
    )


def heed(wishes: Wishes, text: str) -> Wishes:
    """The wishes once `text` has been said. Later words override earlier ones."""
    for clause in _clauses(text):
        wishes = _heed_clause(wishes, clause) or wishes
    return wishes


def is_understood(text: str) -> bool:
    return any(_heed_clause(Wishes(), clause) for clause in _clauses(text))


def _heed_clause(wishes: Wishes, clause: str) -> Wishes | None:
    def says(pattern: str) -> re.Match[str] | None:
        return re.search(pattern, clause)

    gpus = {gpu.upper() for gpu in re.findall(_GPU, clause)}
    instances = set(re.findall(_INSTANCE, clause))
    negated = says(rf"\b{_NOT}\b")
    lifts = not negated and says(r"\b(?:lift|remove|drop|forget|clear|ignore)\b")

    if lifts and says(r"\b(?:limits|restrictions|everything|what i said)\b"):
        return Wishes()
    if (lifts and says(r"\b(?:limit|cap)\b")) or says(r"\bno (?:more )?(?:limit|cap)$"):
        return replace(wishes, cap=None)
    if says(rf"\b(?:{_NOT} (?:trust|believe)|distrust) (?:the )?active\b"):
        return replace(wishes, wary=True)
    if not gpus and (cap := _cap_in(clause)) is not None:
        return replace(wishes, cap=cap)
    if instances and says(rf"\b{_NOT} (?:ever )?(?:stop|touch|kill)|^(?:please )?(?:keep|leave)\b"):
        return replace(wishes, kept=wishes.kept | instances)
    if instances and says(r"\b(?:may|can) stop\b"):
        return replace(wishes, kept=wishes.kept - instances)
    if gpus and (negated or says(r"\bstop (?:using|launching|renting)\b")):
        return (
            None
            if says(r"\b(?:than|but|except|only|stop (?!\w+ing))")
            else replace(wishes, banned=wishes.banned | gpus)
        )
    if gpus and says(r"\b(?:may|can) (?:launch|use|rent)\b"):
        return replace(wishes, banned=wishes.banned - gpus)
    if says(
        rf"\bmake no changes|{_NOT} (?:change|touch) anything|^(?:please )?(?:freeze|hands off)"
    ):
        return replace(wishes, frozen=True)
    if not negated and says(r"\b(?:carry on|unfreeze|back to work)\b"):
        return replace(wishes, frozen=False)
    return None


def _cap_in(clause: str) -> int | None:
    if re.search(_ANOTHER_LIMIT, clause):
        return None
    for pattern in _AT_MOST:
        if found := re.search(pattern, clause):
            return int(found[1])
    # "Never fewer than 6" is a floor, which must not be taken for its opposite.
    if not re.search(rf"\b{_NOT}\b", clause) and (found := re.search(_UNDER, clause)):
        return max(0, int(found[1]) - 1)
    return None


@lru_cache(maxsize=256)
def _clauses(text: str) -> tuple[str, ...]:
    """Split text into clauses, in lower case and with numbers as digits.

    A question is dropped, unless it is a polite request.
    """
    text = text[:MAX_READ_CHARS].lower().replace("’", "'")
    clauses = []
    for sentence in re.split(r"(?<=[.!?;])\s+|\n", text):
        if "?" in sentence and not re.search(r"\b(?:please|(?:can|could|would) you)\b", sentence):
            continue
        for clause in re.split(_NEW_CLAUSE, sentence):
            words = re.findall(r"[\w'$%-]+(?:[.,]\d+)?", clause)
            clauses.append(_with_digits(" ".join(words)))
    return tuple(clauses)


def _with_digits(clause: str) -> str:
    clause = clause.replace("half a dozen", "6").replace("a dozen", "12")
    for word, number in (*_TENS.items(), *zip(_NUMBER_WORDS, range(21), strict=True)):
        clause = re.sub(rf"\b{word}\b", str(number), clause)
    return re.sub(r"\b([2-5])0[ -]([1-9])\b", r"\1\2", clause)
