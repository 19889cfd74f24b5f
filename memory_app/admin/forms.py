"""The admin's forms."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.dateparse import parse_datetime
from pydantic import ValidationError

from memory_app.content import MAX_CHARS, Content, content_of
from memory_app.models import Memory
from memory_app.scopes import SHARED, is_scope
from memory_app.staleness import newest_revision
from sessions_app.access.agent_names import check_agent_of_scope
from sessions_app.admin.forms import validator
from sessions_app.errors import Invalid, explain

_SCOPES = "shared, agent:NAME or user:ID"
_MOMENT = forms.DateTimeInput(
    attrs={"type": "datetime-local", "step": 1}, format="%Y-%m-%dT%H:%M:%S"
)
_IN_CONTENT = {"scope_name": "scope", "about": "entities"}


def as_of_in(request: HttpRequest) -> int:
    """Read the revision that the posted page showed. Without one, it is the newest."""
    given = request.POST.get("as_of")
    if given is None:
        return newest_revision()
    if not (given.isdecimal() and len(given) < 19):
        raise Invalid("The form is damaged. Reload the page and try again.")
    return int(given)


def as_typed(state: dict[str, Any]) -> dict[str, Any]:
    """What the fields of `MemoryForm` hold for a revision's state."""
    moments = {name: state.get(name) for name in ("valid_from", "valid_until")}
    return {
        "text": TextField().to_python(state.get("text")),
        "scope_name": state.get("scope"),
        "about": ", ".join(state.get("entities", ())),
        "kind": state.get("kind"),
        "importance": state.get("importance"),
    } | {name: moment and parse_datetime(moment) for name, moment in moments.items()}


def _check_scope(name: str) -> None:
    if not is_scope(name):
        raise forms.ValidationError(f"A scope is {_SCOPES}.")


class TextField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(max_length=MAX_CHARS, widget=forms.Textarea(attrs={"rows": 3}))

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")  # Browsers send CRLF.


class MemoryForm(forms.ModelForm):
    text = TextField()
    scope_name = forms.CharField(
        label="Scope", initial=SHARED, help_text=_SCOPES, validators=[_check_scope]
    )
    about = forms.CharField(label="Entities", required=False, help_text="Separated by commas")
    valid_from = forms.DateTimeField(label="Holds from (UTC)", required=False, widget=_MOMENT)
    valid_until = forms.DateTimeField(label="Holds until (UTC)", required=False, widget=_MOMENT)
    field_order = ("text", "scope_name", "about")

    class Meta:
        model = Memory
        fields = ("text", "kind", "importance", "valid_from", "valid_until")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            now = content_of(self.instance)
            self.initial.setdefault("scope_name", now["scope"])
            self.initial.setdefault("about", ", ".join(now["entities"]))

    def clean_scope_name(self) -> str:
        scope: str = self.cleaned_data["scope_name"]
        if "scope_name" in self.changed_data:  # An import or the API may have stored any.
            validator(check_agent_of_scope)(scope)
        return scope

    def clean(self) -> dict[str, Any]:
        cleaned = self.cleaned_data
        if not self.errors:
            fields = {_IN_CONTENT.get(name, name): value for name, value in cleaned.items()}
            fields["entities"] = [name for name in cleaned["about"].split(",") if name.strip()]
            start, end = cleaned["valid_from"], cleaned["valid_until"]
            if start and end and end <= start:
                raise forms.ValidationError({"valid_until": "It must be later than Holds from."})
            try:
                self.content = Content.model_validate(fields)
            except ValidationError as error:
                raise forms.ValidationError(explain(error.errors())) from None
        return cleaned

    def changes(self) -> dict[str, Any]:
        names = (_IN_CONTENT.get(name, name) for name in self.changed_data)
        return {name: getattr(self.content, name) for name in names}


class MergeForm(forms.Form):
    text = TextField()


class ScopeForm(forms.Form):
    scope = forms.CharField(
        help_text=_SCOPES, validators=[_check_scope, validator(check_agent_of_scope)]
    )


class QueryForm(forms.Form):
    q = forms.CharField(max_length=2000, required=False)
    scope = forms.CharField(required=False, validators=[_check_scope])
    agent = forms.CharField(max_length=64, required=False)
