"""The Sessions page, and what a reader does to a session on the way through it."""

from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from sessions_app.access.policy import principal_of
from sessions_app.actions.labels import change_tags, mark_reviewed
from sessions_app.models import Role
from sessions_app.pages.forms import SeqField, cleaned
from sessions_app.pages.responses import done, go_to
from sessions_app.review.consumer import behind, count_now
from sessions_app.review.figures import NEEDS
from sessions_app.review.listing import Listed, next_to_review, page_in, view_from
from sessions_app.review.signals import SIGNALS

PAGE = 50
STILL_COUNTING = 50
"""Sessions that are behind. A busy console always has a few."""
SORTS = {
    "title": "Title",
    "attention": "Attention",
    "agent": "Agent",
    "user": "User",
    "signals": "Signals",
    "findings": "Findings",
    "rating": "Rating",
    "tags": "Tags",
    "reviewed": "Reviewed",
    "turns": "Turns",
    "tokens": "Tokens",
    "cost": "Cost",
    "duration": "Duration",
    "active_at": "Active",
}
RANGES = {"turns": "Turns", "tokens": "Tokens", "cost": "Dollars", "duration": "Seconds"}
_WITHOUT_A_COLUMN = ("tags", "reviewed")
_ALWAYS_SHOWN = {"q", "agent", "signal", "reviewed"}


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    may_sort: bool
    sorted: str = ""
    order: str | None = None
    """The one that a click gives, if that is not the column's usual one."""


class PageForm(forms.Form):
    after = SeqField(required=False)


class TagForm(forms.Form):
    add = forms.CharField(label="Tag", required=False, max_length=1000)
    remove = forms.CharField(required=False, max_length=1000)


class MarkForm(forms.Form):
    through = SeqField()


@require_safe
@never_cache
def sessions(request: HttpRequest) -> HttpResponse:
    principal, view = principal_of(request), view_from(request.GET)
    after = cleaned(PageForm(request.GET))["after"] or 0
    listed, following = page_in(principal, view, after=after, limit=PAGE)
    sort, query = view.sort_for(principal), urlencode(view.query, doseq=True)
    descends = view.descends(sort)

    def column(key: str, title: str) -> Column:
        if key == sort:
            now, other = ("descending", "asc") if descends else ("ascending", "desc")
            return Column(key, title, True, now, other)
        return Column(key, title, principal.may_read(*NEEDS.get(key, ())))

    columns = {key: column(key, title) for key, title in SORTS.items()}
    keys = dict.fromkeys(f"metadata.{key}" for each in listed for key in each.stats.metadata)
    sorts = {key: each.title for key, each in columns.items() if each.may_sort}
    if principal.may_read(*NEEDS["metadata"]):
        sorts |= {key: key for key in keys}
    # The filters that the address has, and the form has no field for.
    further = [(k, term) for k in ("signal", "tag", "metadata") for term in getattr(view, k)[1:]]
    further += [(k, v) for k, v in view.given.items() if k.endswith("_attention")]
    page = {
        "principal": principal,
        "view": view,
        "sort": sort,
        "sorts": {sort: sort} | sorts,
        "columns": [each for key, each in columns.items() if key not in _WITHOUT_A_COLUMN],
        "listed": [(each, _opened_from(each, query)) for each in listed],
        "after": after,
        "following": following,
        "filters": urlencode(view.given, doseq=True),
        "has_more_filters": bool(further or view.given.keys() - _ALWAYS_SHOWN),
        "further": further,
        "ratings": ("up", "down", "none"),
        "signals": {name: each for name, each in SIGNALS.items() if each.is_for(principal)},
        "ranges": [
            (key, title, request.GET.get(f"min_{key}", ""), request.GET.get(f"max_{key}", ""))
            for key, title in RANGES.items()
        ],
        "is_counting": behind()[STILL_COUNTING:].exists(),
    }
    return render(request, "review/sessions.html", page)


@require_POST
def tag(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    session, given = principal.session(name, Role.OPERATOR), cleaned(TagForm(request.POST))
    add, remove = ([t for t in given[key].split(",") if t.strip()] for key in ("add", "remove"))
    changed = change_tags(session, add=add, remove=remove, actor=principal.actor)
    return done(request, session.get_absolute_url(), "" if changed else "No tag was changed.")


@require_POST
def mark(request: HttpRequest, name: str) -> HttpResponse:
    """Mark it reviewed, and open the next of the list that the thread was opened from."""
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    through = cleaned(MarkForm(request.POST))["through"]
    query = QueryDict(urlsplit(request.headers.get("HX-Current-URL", "")).query).get("list", "")
    view = view_from(QueryDict(query))
    mark_reviewed(session, through, actor=principal.actor)
    count_now(session)
    if not through:
        return done(request, session.get_absolute_url())
    following = next_to_review(principal, view, session)
    query = urlencode(view.query, doseq=True)
    return go_to(
        request, _opened_from(following, query) if following else f"{reverse('sessions')}?{query}"
    )


def _opened_from(listed: Listed, query: str) -> str:
    if not query:
        return listed.url
    return f"{listed.url}{'&' if '?' in listed.url else '?'}{urlencode({'list': query})}"
