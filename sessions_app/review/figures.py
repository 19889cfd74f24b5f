"""A session's stats, as far as one reader may see them. The page and the API both serve these."""

from datetime import UTC, datetime

from pydantic import BaseModel, Field

from sessions_app.access.policy import Principal
from sessions_app.actions.ratings import Rating
from sessions_app.review.signals import FINDINGS, SIGNALS
from sessions_app.review.stats import Stats

MAX_REASONS = 3

_ALL_SIGNALS = tuple({event_type for signal in SIGNALS.values() for event_type in signal.needs})
NEEDS: dict[str, tuple[str, ...]] = {
    "attention": (*_ALL_SIGNALS, "REVIEWED"),
    "signals": _ALL_SIGNALS,
    "title": ("USER_MSG",),
    "tokens": ("MODEL_CALL",),
    "cost": ("MODEL_CALL",),
    "findings": SIGNALS[FINDINGS].needs,
    "rating": ("RUN_RATED",),
    "tags": ("TAGGED",),
    "reviewed": ("REVIEWED",),
    "metadata": ("GATEWAY_REQUEST",),
}
"""The types of event that it takes to see a figure, or to sort or filter by it."""


class SessionFigures(BaseModel):
    """A figure is null for a reader who may not read the events that it is made from."""

    attention: float | None = Field(None, description="1 or more if it is worth reading.")
    reason: str = Field("", description="The signals that nobody has read, in words.")
    cause: int | None = Field(None, description="The `seq` of the event at which to start.")
    signals: dict[str, int] = {}
    findings: int | None = Field(None, description="Those that have not been dismissed.")
    turns: int = 0
    tokens: int | None = None
    cost: float | None = None
    duration: float = Field(0, description="In seconds, from the first message to the last.")
    active_at: datetime | None = None
    rating: Rating | None = None
    user_rating: Rating | None = None
    tags: tuple[str, ...] | None = None
    metadata: dict[str, str] | None = None
    reviewed: bool | None = None


def figures_of(principal: Principal, stats: Stats) -> SessionFigures:
    def readable(counts: dict[str, int]) -> dict[str, int]:
        return {k: n for k, n in counts.items() if SIGNALS[k].is_for(principal)}

    signals = readable(stats.signals)
    may_know_of_review = principal.may_read(*NEEDS["reviewed"])
    fresh = readable(stats.unreviewed) if may_know_of_review else dict(signals)
    words = ", ".join(SIGNALS[name].words(n) for name, n in list(fresh.items())[:MAX_REASONS])
    through = stats.reviewed_through if may_know_of_review else 0
    places = (seq for name in fresh for seq in stats.places_of(name) if seq > through)
    figures = {
        "attention": stats.attention,
        "findings": signals.pop(FINDINGS, 0),
        "tokens": stats.tokens,
        "cost": round(stats.cost, 10),
        "rating": stats.rating,
        "tags": stats.tags,
        "metadata": stats.metadata,
        "reviewed": stats.is_reviewed,
    }
    return SessionFigures(
        reason=words[:1].upper() + words[1:] + ", and more" * (len(fresh) > MAX_REASONS),
        cause=next(places, None),
        signals=signals,
        turns=stats.turns,
        duration=stats.duration,
        active_at=datetime.fromtimestamp(stats.active_at / 1e9, UTC) if stats.length else None,
        user_rating=stats.user_rating if principal.may_read(*NEEDS["rating"]) else None,
        **{k: v if principal.may_read(*NEEDS[k]) else None for k, v in figures.items()},
    )
