"""What the list of memories can do to those that are ticked."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from memory_app import store
from memory_app.admin.forms import MergeForm, ScopeForm
from memory_app.admin.pages import show
from memory_app.curation import MAX_AT_ONCE, VERBS
from memory_app.models import Memory
from memory_app.transfer import export_lines
from sessions_app.access.policy import principal_of
from sessions_app.errors import Refusal, TooLarge
from sessions_app.pages.responses import attachment

Action = Callable[[Any, HttpRequest, QuerySet[Memory]], HttpResponse | None]


def _change_each(
    request: HttpRequest, memories: list[Memory], change: Callable[..., Memory], done: str
) -> None:
    try:
        with store.writing():
            for memory in memories:
                change(memory, actor=principal_of(request).actor)
    except Refusal as refusal:
        messages.error(request, f"{refusal} Nothing was changed.")
    else:
        noun = "memory" if len(memories) == 1 else "memories"
        messages.success(request, f"{done} {len(memories)} {noun}.")


def _ticked(rows: QuerySet[Memory]) -> list[Memory]:
    memories = list(rows.order_by("pk")[: MAX_AT_ONCE + 1])
    if len(memories) > MAX_AT_ONCE:
        raise TooLarge(f"Choose at most {MAX_AT_ONCE} memories at a time.")
    return memories


def _for_verb(verb: str) -> Action:
    def action(model_admin: Any, request: HttpRequest, rows: QuerySet[Memory]) -> None:
        _change_each(request, _ticked(rows), *VERBS[verb])

    action.__name__ = verb
    return admin.action(description=verb.capitalize())(action)


@admin.action(description="Merge…")
def merge(model_admin: Any, request: HttpRequest, rows: QuerySet[Memory]) -> HttpResponse | None:
    memories = _ticked(rows)
    joined = " ".join(memory.text for memory in memories)
    form = MergeForm(
        request.POST if "confirmed" in request.POST else None, initial={"text": joined}
    )
    if form.is_valid():
        try:
            whole = store.merge(
                memories, form.cleaned_data["text"], actor=principal_of(request).actor
            )
        except Refusal as refusal:
            form.add_error(None, str(refusal))
        else:
            messages.success(request, f"Merged into memory {whole.pk}.")
            return None
    return _confirm(request, "Merge", memories, form)


@admin.action(description="Change scope…")
def move(model_admin: Any, request: HttpRequest, rows: QuerySet[Memory]) -> HttpResponse | None:
    memories = _ticked(rows)
    form = ScopeForm(request.POST if "confirmed" in request.POST else None)
    if not form.is_valid():
        return _confirm(request, "Change scope", memories, form)

    def change(memory: Memory, actor: str) -> Memory:
        return store.revise(memory, actor=actor, action="moved", scope=form.cleaned_data["scope"])

    _change_each(request, memories, change, "Moved")
    return None


@admin.action(description="Export as JSON Lines")
def export(model_admin: Any, request: HttpRequest, rows: QuerySet[Memory]) -> HttpResponse:
    lines = export_lines(rows, actor=principal_of(request).actor)
    return attachment("".join(lines), "application/jsonl", "memories.jsonl")


def _confirm(
    request: HttpRequest, title: str, memories: list[Memory], form: forms.Form
) -> HttpResponse:
    action = request.POST["action"]
    return show(request, "memory/confirm.html", title, memories=memories, form=form, action=action)


ACTIONS = (*map(_for_verb, VERBS), merge, move, export)
