"""What the panel beside a thread says of it: its signals and its labels."""

from dataclasses import dataclass
from typing import Self

from sessions_app.access.policy import Principal
from sessions_app.actions.ratings import latest_run
from sessions_app.models import Session
from sessions_app.review.consumer import current_stats
from sessions_app.review.figures import SessionFigures, figures_of
from sessions_app.review.signals import SIGNALS

LINKS = 8
"""For each signal, to its latest events."""


@dataclass(frozen=True)
class ReviewPanel:
    figures: SessionFigures
    signals: list[tuple[str, str, list[int]]]
    """Each one's name, its count in words, and the events that show it."""
    is_rated_whole: bool
    """It has no runs, whose headings would take the ratings."""

    @classmethod
    def of(cls, principal: Principal, session: Session) -> Self:
        stats = current_stats(session)
        signals = [
            (name, SIGNALS[name].words(count), stats.places_of(name)[-LINKS:])
            for name, count in stats.signals.items()
            if SIGNALS[name].is_for(principal)
        ]
        is_rated_whole = principal.is_operator and latest_run(session) is None
        return cls(figures_of(principal, stats), signals, is_rated_whole)
