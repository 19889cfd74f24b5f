"""A thread with only some of its events. It stands still, and counts the matches that arrive."""

from bisect import bisect_left

from django.db.models import QuerySet
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from pydantic import Field

from sessions_app.log.read import get_event, rows_of
from sessions_app.log.schemas import Identifier, Seq
from sessions_app.models import EventRow
from sessions_app.pages.filter_controls import controls, read_query
from sessions_app.pages.rows import Thread
from sessions_app.pages.thread import open_thread
from sessions_app.search.filters import TypeAndTime

PAGE = 50
MAX_COUNTED = 1000


class ThreadFilter(TypeAndTime):
    run_id: Identifier | None = Field(None, description="The id, or its end as the thread shows.")
    after: Seq | None = Field(None, description="The page starts after this event.")
    through: Seq | None = Field(None, description="The page ends with this event.")


@require_safe
@never_cache
def show(request: HttpRequest, name: str) -> HttpResponse:
    thread, asked = open_thread(request, name), read_query(ThreadFilter, request.GET)
    matching = _matching(thread, asked).values_list("seq", flat=True)
    seqs = _page(matching, asked)
    page = {
        "session": thread.session,
        "principal": thread.principal,
        "head": thread.head,
        "pieces": thread.holding(seqs),
        "is_narrowed": bool(asked.model_fields_set - {"after", "through"}),
    }
    if seqs:
        start, end = seqs[0] - 1, seqs[-1]
        page |= {
            "count": len(seqs),
            "start": start,
            "end": end,
            "has_earlier": bool(matching.filter(seq__lte=start).reverse()[:1]),
            "has_later": bool(matching.filter(seq__gt=end)[:1]),
        }
    return render(request, "finding/filter.html", controls(thread.principal, asked) | page)


@require_safe
@never_cache
def count_new(request: HttpRequest, name: str) -> HttpResponse:
    thread, asked = open_thread(request, name), read_query(ThreadFilter, request.GET)
    news = _matching(thread, asked, asked.after or 0)[:MAX_COUNTED].count()
    page = {"session": thread.session, "head": asked.after, "news": news, "most": MAX_COUNTED}
    return render(request, "finding/news.html", page)


def _page(matching: QuerySet[EventRow, int], asked: ThreadFilter) -> list[int]:
    """Pick a page of matches: from the start for a run or a `since`, and else from the end."""
    if asked.through is not None:
        matching = matching.filter(seq__lte=asked.through)
    if asked.after is not None or (asked.through is None and (asked.run_id or asked.since)):
        return list(matching.filter(seq__gt=asked.after or 0)[:PAGE])
    return sorted(matching.reverse()[:PAGE])


def _matching(thread: Thread, asked: ThreadFilter, after: int = 0) -> QuerySet[EventRow]:
    """The rows that match, oldest first. Times are as shown: for an import, when it happened."""
    rows = rows_of(thread.session).alias(time=Coalesce("occurred_at", "timestamp")).order_by("seq")
    since, until = asked.span()
    if since is not None:
        rows, after = rows.filter(time__gte=since), max(after, _stored_before(thread, since))
    if until is not None:
        rows = rows.filter(time__lt=until)
    if asked.types:
        rows = rows.filter(event_type__in=asked.types)
    if asked.run_id:
        rows = rows.filter(run_id=_whole_id(thread, asked.run_id)).order_by("run_id", "seq")
    return rows.filter(seq__gt=after, seq__lte=thread.head)


def _stored_before(thread: Thread, time: int) -> int:
    """Count the events stored before `time`. None of them can have happened later."""
    seqs = range(1, thread.head + 1)
    return bisect_left(seqs, time, key=lambda seq: get_event(thread.session, seq).timestamp)


def _whole_id(thread: Thread, run_id: str) -> str:
    rows = rows_of(thread.session).values_list("run_id", flat=True)
    found = rows.filter(run_id=run_id)[:1] or rows.filter(run_id__endswith=run_id).order_by("-seq")
    return next(iter(found[:1]), None) or run_id
