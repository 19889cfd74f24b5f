"""What the pages accept from a person."""

import json
from typing import Any

from django import forms

from sessions_app.errors import Invalid
from sessions_app.values import JsonObject

LIFETIMES = {"1h": "for an hour", "8h": "for 8 hours", "1d": "for a day", "7d": "for a week"}
MAX_STATE_CHARS = 200_000


def cleaned(form: forms.Form) -> dict[str, Any]:
    """The form's values, or a refusal that names each mistake."""
    if not form.is_valid():
        mistakes = (f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items())
        raise Invalid(" ".join(mistakes))
    return form.cleaned_data


def json_object(text: str) -> JsonObject:
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise forms.ValidationError(f"This is not JSON. {error}.") from None
    if not isinstance(values, dict):
        raise forms.ValidationError('It must be a JSON object, such as {"note": "text"}.')
    return values


class SeqField(forms.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=0, max_value=2**62, **options)


class TypedText(forms.CharField):
    """Text as it was typed: a browser sends each line break as CRLF."""

    def __init__(self, label: str | None = None) -> None:
        super().__init__(label=label, required=False, strip=False)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class PlaceForm(forms.Form):
    at = SeqField(required=False)
    run = forms.CharField(required=False, max_length=200)


class InspectorForm(forms.Form):
    seen = SeqField(required=False)


class GapForm(forms.Form):
    after = SeqField()
    through = SeqField()
    side = forms.ChoiceField(choices=[("start", "start"), ("end", "end")], required=False)


class SearchForm(forms.Form):
    q = forms.CharField(label="Search", required=False, max_length=500)


class MessageForm(forms.Form):
    text = TypedText("Message")
    feedback = forms.BooleanField(required=False)
    standing = forms.BooleanField(required=False)
    scope = forms.ChoiceField(choices=[("session", "session"), ("agent", "agent")], required=False)
    lifetime = forms.ChoiceField(
        label="Expiry", choices=[(key, key) for key in LIFETIMES], required=False
    )


class CorrectionForm(forms.Form):
    text = TypedText("The summary")


class StateForm(forms.Form):
    state = forms.CharField(label="Working state", required=False, max_length=MAX_STATE_CHARS)
    if_seq = SeqField()

    def clean_state(self) -> JsonObject:
        return json_object(self.cleaned_data["state"] or "{}")


class ResumeForm(forms.Form):
    seen = SeqField(required=False)


class ForkForm(forms.Form):
    at = SeqField()
    name = forms.CharField(required=False)
    model = forms.CharField(required=False)


class RatingForm(forms.Form):
    run_id = forms.CharField(max_length=200, strip=False, required=False, empty_value=None)
    note = TypedText("Note")
    rating = forms.ChoiceField(choices=[("up", "Up"), ("down", "Down")], required=False)
