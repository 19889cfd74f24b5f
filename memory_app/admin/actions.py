"""What the list of memories can do to those that are ticked."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from memory_app import store
from memory_app.admin.forms import MergeForm, ScopeForm, as_of_in
from memory_app.admin.pages import show
from memory_app.content import storable_text
from memory_app.curation import MAX_AT_ONCE, VERBS, apply_verb
from memory_app.models import Memory, Status
from memory_app.staleness import newest_revision, require_as_seen
from memory_app.transfer import export_lines
from sessions_app.access.policy import principal_of
from sessions_app.errors import Refusal, TooLarge
from sessions_app.transfer.exporting import in_pieces
from sessions_app.transfer.http import streamed_file

Action = Callable[[Any, HttpRequest, QuerySet[Memory]], HttpResponse | None]


def _change_each(
    request: HttpRequest, memories: list[Memory], change: Callable[[Memory], bool], done: str
) -> None:
    """Change all of them or, by raising a refusal, none. `change` says if it had anything to do."""
    with store.writing():
        changed = sum(map(change, memories))
    said = [f"{done} {changed} {'memory' if changed == 1 else 'memories'}."] if changed else []
    if rest := len(memories) - changed:
        said.append(f"{rest} {'was' if rest == 1 else 'were'} {done.lower()} already.")
    messages.success(request, " ".join(said) or "No memory is in this list now.")


def _ticked(request: HttpRequest, rows: QuerySet[Memory]) -> list[Memory]:
    """The chosen memories, with any that have left the list's filter since it was drawn."""
    ids = set(rows.values_list("pk", flat=True)[: MAX_AT_ONCE + 1])
    ids.update(map(int, request.POST.getlist(ACTION_CHECKBOX_NAME)))
    if len(ids) > MAX_AT_ONCE:
        raise TooLarge(f"Choose at most {MAX_AT_ONCE} memories at a time.")
    return [store.find_memory(pk) for pk in sorted(ids)]


def _for_verb(verb: str) -> Action:
    def action(model_admin: Any, request: HttpRequest, rows: QuerySet[Memory]) -> None:
        try:
            actor, as_of = principal_of(request).actor, as_of_in(request)
            change = partial(apply_verb, verb, actor=actor, as_of=as_of)
            _change_each(request, _ticked(request, rows), change, VERBS[verb][1])
        except Refusal as refusal:
            messages.error(request, f"{refusal} Nothing was changed.")

    action.__name__ = verb
    return admin.action(description=verb.capitalize())(action)


@admin.action(description="Merge…")
def merge(model_admin: Any, request: HttpRequest, rows: QuerySet[Memory]) -> HttpResponse | None:
    def act(memories: list[Memory], typed: dict[str, Any]) -> None:
        whole, *others = {memory.superseded_by for memory in memories}
        if whole and not others and whole.text == storable_text(typed["text"]):
            messages.success(request, f"They were merged into memory {whole.pk} already.")
            return
        for memory in memories:
            require_as_seen(memory, as_of_in(request))
        whole = store.merge(memories, typed["text"], actor=principal_of(request).actor)
        waiting = [str(each.pk) for each in memories if each.status == Status.PROPOSED]
        approved = f" That approves what waited for review: {', '.join(waiting)}." * bool(waiting)
        messages.success(request, f"Merged into memory {whole.pk}, which is active.{approved}")

    return _confirmed(request, "Merge", rows, MergeForm, act)


@admin.action(description="Change scope…")
def move(model_admin: Any, request: HttpRequest, rows: QuerySet[Memory]) -> HttpResponse | None:
    def change(scope: str, memory: Memory) -> bool:
        if memory.scope.name == scope:
            return False
        require_as_seen(memory, as_of_in(request))
        store.revise(memory, actor=principal_of(request).actor, action="moved", scope=scope)
        return True

    def act(memories: list[Memory], typed: dict[str, Any]) -> None:
        _change_each(request, memories, partial(change, typed["scope"]), "Moved")

    return _confirmed(request, "Change scope", rows, ScopeForm, act)


@admin.action(description="Export as JSON Lines")
def export(model_admin: Any, request: HttpRequest, rows: QuerySet[Memory]) -> HttpResponseBase:
    lines = export_lines(rows, actor=principal_of(request).actor)
    return streamed_file(request, in_pieces(lines), "application/jsonl", "memories.jsonl")


def _confirmed(
    request: HttpRequest,
    title: str,
    rows: QuerySet[Memory],
    form_class: type[forms.Form],
    act: Callable[[list[Memory], dict[str, Any]], None],
) -> HttpResponse | None:
    """Show the memories above a form, until it has been filled in and `act` has taken it."""
    as_of = newest_revision()
    memories = _ticked(request, rows)
    joined = " ".join(memory.text for memory in memories)
    typed = request.POST if "confirmed" in request.POST else None
    form = form_class(typed, initial={"text": joined})
    if form.is_valid():
        try:
            with store.writing():
                act(_ticked(request, rows), form.cleaned_data)
        except Refusal as refusal:
            form.add_error(None, f"{refusal} Nothing was changed.")
        else:
            return None
    elif form.is_bound:
        as_of = as_of_in(request)
    page = {"memories": memories, "form": form, "action": request.POST["action"], "as_of": as_of}
    return show(request, "memory/confirm.html", title, **page)


ACTIONS = (*map(_for_verb, VERBS), merge, move, export)
