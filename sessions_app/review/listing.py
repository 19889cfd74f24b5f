"""Filters, sorts and pages sessions by their stats. Each sort walks an index."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from django.db.models import F, Q, QuerySet
from django.http import QueryDict
from pydantic import BaseModel, Field, ValidationError

from sessions_app.access.policy import Principal
from sessions_app.actions.labels import normal_tag
from sessions_app.errors import Forbidden, Invalid, explain
from sessions_app.models import Session, SessionLabel, SessionStats
from sessions_app.models.review import SORTED_COLUMNS
from sessions_app.review.figures import NEEDS, SessionFigures, figures_of
from sessions_app.review.signals import SIGNALS
from sessions_app.review.stats import Stats

MAX_TERMS = 10
WORTH_READING = 1
"""The attention of a session that has one signal."""
RANGES = ("attention", "turns", "tokens", "cost", "duration")
METADATA = "metadata."
_ASCENDING = ("agent", "user", "title", "reviewed")

Text = Annotated[str, Field(max_length=300, pattern=r"^[^\x00]*$")]
Terms = Annotated[list[Text], Field(max_length=MAX_TERMS)]
Amount = Annotated[float, Field(ge=0, le=1e15)]


class Filters(BaseModel):
    """Every one that is given must hold."""

    q: Text = Field("", description="Part of its name, title or user.")
    agent: Text = ""
    user: Text = ""
    signal: Terms = Field([], description=f"One of {', '.join(SIGNALS)}. Repeat it for several.")
    tag: Terms = []
    metadata: Terms = Field([], description="`key=value`, as a client of the gateway sent it.")
    rating: Literal["up", "down", "none"] | None = None
    reviewed: bool | None = None
    since: datetime | None = Field(None, description="Of its last message. UTC by default.")
    until: datetime | None = None
    min_attention: Amount | None = None
    max_attention: Amount | None = None
    min_turns: Amount | None = None
    max_turns: Amount | None = None
    min_tokens: Amount | None = None
    max_tokens: Amount | None = None
    min_cost: Amount | None = None
    max_cost: Amount | None = None
    min_duration: Amount | None = None
    max_duration: Amount | None = None

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(include=set(Filters.model_fields), exclude_defaults=True)


class View(Filters):
    sort: Text = Field("", description=f"{', '.join(SORTED_COLUMNS)}, or metadata.KEY.")
    order: Literal["asc", "desc"] | None = None

    @property
    def query(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    def sort_for(self, principal: Principal) -> str:
        return self.sort or (
            "attention" if principal.may_read(*NEEDS["attention"]) else "active_at"
        )

    def descends(self, sort: str) -> bool:
        by_default = sort not in _ASCENDING and not sort.startswith(METADATA)
        return self.order == "desc" if self.order else by_default


def view_from(query: QueryDict) -> View:
    """Read a page's address. A field that was left empty filters nothing."""
    given: dict[str, Any] = {}
    for key, field in View.model_fields.items():
        if values := [value.strip() for value in query.getlist(key) if value.strip()]:
            given[key] = values if field.default == [] else values[-1]
    try:
        return View.model_validate(given)
    except ValidationError as error:
        raise Invalid(explain(error.errors())) from None


@dataclass(frozen=True)
class Listed:
    session: Session
    stats: Stats
    figures: SessionFigures

    @property
    def signal_count(self) -> int:
        return sum(self.figures.signals.values())

    @property
    def url(self) -> str:
        """The thread, opened at the cause of its attention."""
        cause = self.figures.cause
        return self.session.get_absolute_url() + (f"?at={cause}" if cause else "")


def matching(principal: Principal, filters: Filters) -> QuerySet[SessionStats]:
    rows = SessionStats.objects.filter(session__expired=False)
    if principal.is_confined:
        rows = rows.filter(agent=principal.agent)
    for needs, condition in _conditions(principal, filters):
        principal.require_reading("That filter", *needs)
        rows = rows.filter(condition)
    return rows


def page_in(
    principal: Principal, view: View, *, after: int = 0, limit: int
) -> tuple[list[Listed], int | None]:
    """Return a page, and the `after` of the next. That is a key, so any page is as quick."""
    sort = view.sort_for(principal)
    rows = _with_sort_value(principal, matching(principal, view), sort)
    beyond, sign = ("lt", "-") if view.descends(sort) else ("gt", "")
    rows = rows.order_by(f"{sign}sort_value", f"{sign}tie").select_related("session__forked_from")
    parts = [rows]
    if after:
        last = _with_sort_value(principal, matching(principal, Filters()).filter(pk=after), sort)
        if (value := last.values_list("sort_value", flat=True).first()) is None:
            raise Invalid("The session that the last page ended with is gone. Start again.")
        parts = [
            rows.filter(sort_value=value, **{f"tie__{beyond}": after}),
            rows.filter(**{f"sort_value__{beyond}": value}),
        ]
    found = [row for part in parts for row in part[: limit + 1]]
    page = [_listed(principal, row) for row in found[:limit]]
    return page, found[limit - 1].pk if len(found) > limit else None


def worth_reading(principal: Principal, limit: int, **filters: Any) -> list[Listed]:
    if not principal.may_read(*NEEDS["attention"]):
        return []
    return page_in(principal, View(min_attention=WORTH_READING, **filters), limit=limit)[0]


def next_to_review(principal: Principal, view: View, current: Session) -> Listed | None:
    """Find the unreviewed session that follows this one in a view, or else its first."""
    unreviewed = view.model_copy(update={"reviewed": False})
    is_placed = not view.sort.startswith(METADATA) and view.sort_for(principal) != "attention"
    for after in (current.pk, 0) if is_placed and not current.expired else (0,):
        for each in page_in(principal, unreviewed, after=after, limit=2)[0]:
            if each.session != current:
                return each
    return None


def _listed(principal: Principal, row: SessionStats) -> Listed:
    stats = Stats.model_validate_json(row.state)
    return Listed(principal.shown(row.session), stats, figures_of(principal, stats))


def _with_sort_value(principal: Principal, rows: QuerySet[SessionStats], sort: str) -> Any:
    if sort not in SORTED_COLUMNS and not sort.startswith(METADATA):
        known = ", ".join(SORTED_COLUMNS)
        raise Invalid(f"Sessions cannot be sorted by {sort[:64]!r}. Use {known} or metadata.KEY.")
    principal.require_reading("That order", *NEEDS.get(sort.partition(".")[0], ()))
    if sort.startswith(METADATA):
        # The label's copy of the row's key breaks ties, so that its index gives the whole order.
        labelled = rows.filter(labels__key=sort)
        return labelled.annotate(sort_value=F("labels__value"), tie=F("labels__stats"))
    return rows.annotate(sort_value=F(sort), tie=F("pk"))


def _conditions(principal: Principal, filters: Filters) -> Iterator[tuple[tuple[str, ...], Q]]:
    """Yield each filter as a condition, after the types of event that it tells of."""
    given = filters.given
    for name in {"agent", "user", "reviewed"} & given.keys():
        yield NEEDS.get(name, ()), Q(**{name: given[name]})
    for name in RANGES:
        for end, lookup in (("min", "gte"), ("max", "lte")):
            if f"{end}_{name}" in given:
                yield NEEDS.get(name, ()), Q(**{f"{name}__{lookup}": given[f"{end}_{name}"]})
    for when, lookup in ((filters.since, "gte"), (filters.until, "lt")):
        if when:
            seconds = when.replace(tzinfo=when.tzinfo or UTC).timestamp()
            yield (), Q(**{f"active_at__{lookup}": int(min(max(seconds, 0), 9e9)) * 10**9})
    if filters.rating:
        yield NEEDS["rating"], Q(rating=filters.rating.replace("none", ""))
    if words := filters.q:
        titled = Q(session__title__icontains=words) if principal.may_read("USER_MSG") else Q()
        yield (), Q(session__name__icontains=words) | Q(user__icontains=words) | titled

    for name in filters.signal:
        if name not in SIGNALS:
            raise Invalid(f"There is no signal {name[:64]!r}. They are {', '.join(SIGNALS)}.")
        if not SIGNALS[name].is_for(principal):
            raise Forbidden(
                f"The signal {name} is hidden from {principal.actor}.", code="event_type_withheld"
            )
        yield (), _labelled("signal", name)
    for tag in filters.tag:
        yield NEEDS["tags"], _labelled("tag", normal_tag(tag))
    for pair in filters.metadata:
        key, equals, value = pair.partition("=")
        if not equals:
            raise Invalid("Metadata: Write it as key=value, such as plan=pro.")
        yield NEEDS["metadata"], _labelled(METADATA + key.strip(), value.strip())


def _labelled(key: str, value: str) -> Q:
    return Q(pk__in=SessionLabel.objects.filter(key=key, value=value).values("stats"))
