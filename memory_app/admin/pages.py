"""The admin's pages that are not lists or forms: review, trying a query, and a memory's reach."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memory_app import store
from memory_app.admin.forms import QueryForm, as_of_in
from memory_app.curation import VERBS, apply_verb
from memory_app.models import Entity, Memory, Revision, Scope, Status
from memory_app.placement.readers import runs_that_saw
from memory_app.placement.recall import HITS_PER_CUE
from memory_app.provenance import cited_by
from memory_app.retrieval.search import search_memories
from memory_app.scopes import SHARED
from memory_app.staleness import newest_revision
from sessions_app.access.policy import principal_of
from sessions_app.errors import Conflict, Invalid
from sessions_app.search.terms import terms_of

PAGE = 25
RESULTS = 20
RUNS_SHOWN = 100


def changes_of(memory: Memory) -> Iterator[tuple[Revision, dict[str, Any]]]:
    """Each revision, with the fields that it changed."""
    before: dict[str, Any] = {}
    for revision in memory.revisions.all():
        changed = {key: now for key, now in revision.state.items() if before.get(key) != now}
        yield revision, changed if before else {"text": changed.get("text")}
        before = revision.state


def show(request: HttpRequest, template: str, title: str, **page: Any) -> HttpResponse:
    return render(request, template, admin.site.each_context(request) | page | {"title": title})


@require_safe
def review(request: HttpRequest) -> HttpResponse:
    as_of = newest_revision()
    waiting = Memory.objects.filter(status=Status.PROPOSED).select_related("scope", "replaces")
    page = Paginator(waiting.order_by("pk"), PAGE).get_page(request.GET.get("page"))
    proposals = [(memory, cited_by(request, memory)) for memory in page]
    return show(
        request, "memory/review.html", "Review", page=page, proposals=proposals, as_of=as_of
    )


@require_POST
def act(request: HttpRequest, memory_id: int, verb: str) -> HttpResponse:
    memory, actor = store.find_memory(memory_id), principal_of(request).actor
    try:
        acted = apply_verb(verb, memory, actor=actor, as_of=as_of_in(request))
    except (Conflict, Invalid) as refusal:
        messages.error(request, f"{refusal} Nothing was changed.")
    else:
        report_verb(request, verb, memory, acted=acted)
    if "from_review" in request.POST:
        return redirect("admin:memory-review")
    return redirect("admin:memory_app_memory_change", memory.pk)


def report_verb(request: HttpRequest, verb: str, before: Memory, *, acted: bool) -> None:
    rejects = verb == "retract" and before.status == Status.PROPOSED
    done = "Rejected" if rejects else VERBS[verb][1]
    if not acted:
        messages.success(request, f"{before} was {done.lower()} already.")
        return
    messages.success(request, f"{done} memory {before.pk}.")
    if verb == "restore" and (newer := before.superseded_by) and newer.status == Status.ACTIVE:
        text = f"Memory {newer.pk}, which had superseded it, is still active. Retract it if "
        messages.warning(request, f"{text}it is wrong: {newer.text[:200]}")


@require_safe
def try_query(request: HttpRequest) -> HttpResponse:
    form = QueryForm(request.GET)
    largest = Scope.objects.filter(size__gt=0).order_by("-size")[:100]
    scope = request.GET.get("scope") or (largest[0].name if largest else SHARED)
    page: dict[str, Any] = {"form": form, "scope": scope, "scopes": largest}
    page["agents"] = [each.name[6:] for each in largest if each.name.startswith("agent:")]
    if form.is_valid() and form.cleaned_data["q"]:
        own, agent = scope.strip(), form.cleaned_data["agent"]
        # As a session would: a user's also reads its agent's scope, and every one reads `shared`.
        of_agent = [f"agent:{agent}"] if agent and own.startswith("user:") else []
        page["searched"] = searched = list(dict.fromkeys([own, *of_agent, SHARED]))
        found = search_memories(form.cleaned_data["q"], searched, RESULTS)
        typed = dict.fromkeys(form.cleaned_data["q"].split())
        hits = [
            (
                hit,
                [word for word in typed if terms_of(word).intersection(hit.matched)],
                Entity.objects.filter(pk__in=hit.through),
                hit.relevant and place < HITS_PER_CUE,
            )
            for place, hit in enumerate(found.hits)
        ]
        page |= {"found": found, "hits": hits}
    return show(request, "memory/try.html", "Try a query", **page)


@require_safe
def runs(request: HttpRequest, memory_id: int) -> HttpResponse:
    memory = store.find_memory(memory_id)
    asked = request.GET.get("start", "")
    start = int(asked) if asked.isdecimal() and len(asked) < 10 else 0
    readers = list(islice(runs_that_saw(memory), start, start + RUNS_SHOWN + 1))
    more = start + RUNS_SHOWN if len(readers) > RUNS_SHOWN else None
    title = f"Runs that saw memory {memory.pk}"
    page = {"memory": memory, "readers": readers[:RUNS_SHOWN], "more": more}
    return show(request, "memory/runs.html", title, **page)
