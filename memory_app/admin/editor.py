"""The page that adds a memory, and the page that edits one and acts on it."""

from typing import Any
from uuid import NAMESPACE_OID, uuid5

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from pydantic_core import to_jsonable_python

from memory_app import store
from memory_app.admin import pages
from memory_app.admin.forms import MemoryForm, as_of_in, as_typed
from memory_app.curation import apply_verb, require_fit
from memory_app.models import Memory
from memory_app.provenance import cited_by, recent_readers
from memory_app.staleness import changed_since, newest_revision, require_no_clash, state_at
from sessions_app.access.policy import principal_of
from sessions_app.admin.base import ConsoleAdmin, posted
from sessions_app.errors import NotFound, Refusal
from sessions_app.log.event import new_id


class MemoryEditor(ConsoleAdmin):
    """Replaces Django's change view, which compares a post with the row as it is by then."""

    form = MemoryForm

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Any = None,
    ) -> HttpResponse:
        if object_id is None:
            return self._add(request)
        if memory := self.get_object(request, object_id):
            return self._edit(request, memory)
        raise NotFound("There is no such memory. It may have been redacted.")

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if memory := context["original"]:
            memory = store.find_memory(memory.pk)
            context |= {
                "memory": memory,
                "cited": cited_by(request, memory),
                "changes": reversed(list(pages.changes_of(memory))),
                "readers": recent_readers(memory),
            }
        context["title"] = str(memory or "Add a memory")
        return pages.show(request, "memory/memory.html", **context)

    def save_model(self, request: HttpRequest, obj: Memory, form: Any, change: bool) -> None:
        actor = principal_of(request).actor
        if change:
            store.revise(obj, actor=actor, **form.changes())
        else:
            new = store.New(form.content, past=store.Past(obj.uid))
            obj.pk = store.add([new], actor=actor)[0].pk

    def _add(self, request: HttpRequest) -> HttpResponse:
        form, key = MemoryForm(posted(request)), request.POST.get("key") or new_id()
        if not form.is_valid():
            return self.render_change_form(request, {"original": None, "form": form, "key": key})
        # The same form, sent twice with the same content, names the same memory.
        uid = str(uuid5(NAMESPACE_OID, key + form.content.model_dump_json()))
        with store.writing():
            memory = Memory.objects.filter(uid=uid).first() or Memory(uid=uid)
            if not memory.pk:
                self.save_model(request, memory, form, change=False)
        messages.success(request, f"Added memory {memory.pk}.")
        return redirect("admin:memory_app_memory_change", memory.pk)

    def _edit(self, request: HttpRequest, memory: Memory) -> HttpResponse:
        as_of = as_of_in(request)
        form = MemoryForm(posted(request), initial=as_typed(state_at(memory, as_of)))
        if form.is_valid():
            try:
                self._submit(request, memory, form, as_of)
            except Refusal as refusal:
                as_of = newest_revision()
                form = _typed_over(form, memory, as_of)
                advice = "Nothing was changed. Your typing is kept: see History, then press again."
                form.add_error(None, f"{refusal} {advice}")
            else:
                return redirect(request.get_full_path())
        return self.render_change_form(request, {"original": memory, "form": form, "as_of": as_of})

    def _submit(self, request: HttpRequest, memory: Memory, form: MemoryForm, as_of: int) -> None:
        """Store the fields that were edited, and do what the button says. Both, or neither."""
        actor, verb, mine = principal_of(request).actor, request.POST.get("verb"), form.changes()
        wanted = to_jsonable_python(mine) | {"entities": form.content.about}
        with store.writing():
            theirs, before = changed_since(memory, as_of), newest_revision()
            require_no_clash(memory, as_of, {name: wanted[name] for name in mine})
            # Before the edit, so that a refusal names the other person's change.
            if verb:
                require_fit(verb, memory, as_of, edited=mine)
            if mine:
                self.save_model(request, memory, form, change=True)
            is_saved = newest_revision() > before
            acted = bool(verb and apply_verb(verb, memory, actor=actor, as_of=newest_revision()))

        if is_saved:
            is_merged = not verb and theirs.keys() - {*mine, "entities"}
            kept = " What else was changed meanwhile is kept." if is_merged else ""
            messages.success(request, f"Saved memory {memory.pk}.{kept}")
        elif not verb:
            messages.success(request, "This was saved already." if mine else "Nothing was edited.")
        if verb:
            pages.report_verb(request, verb, memory, acted=acted)


def _typed_over(form: MemoryForm, memory: Memory, as_of: int) -> MemoryForm:
    """A form of the memory as it is now, with only the edited fields as they were typed."""
    now = as_typed(state_at(memory, as_of))
    return MemoryForm(now | {name: form.data.get(name) for name in form.changed_data})
