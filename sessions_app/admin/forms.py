"""What the admin pages of access accept. What is valid is for the functions behind them to say."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib.auth.models import Group

from sessions_app.access.agent_names import check_agent, check_agent_of_scope
from sessions_app.access.event_types import grantable_types
from sessions_app.access.groups import check_name
from sessions_app.access.tokens import checked_scopes, expiry_after
from sessions_app.errors import Refusal
from sessions_app.models import Role


def validator(check: Callable[[Any], object]) -> Callable[[Any], None]:
    """Make a field's validator of a function that refuses, so that the error stands beside it."""

    def validate(value: Any) -> None:
        try:
            check(value)
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal)) from None

    return validate


class EditForm(forms.Form):
    seen = forms.JSONField(required=False, widget=forms.HiddenInput)
    """The values that the page was drawn from."""

    def clean_seen(self) -> dict[str, Any]:
        seen = self.cleaned_data["seen"]
        return seen if isinstance(seen, dict) else {}

    def typed(self, name: str) -> Any:
        value = self.cleaned_data[name]
        return sorted(value) if isinstance(value, list) else value


class NameField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(
            max_length=64,
            validators=[validator(check_name)],
            widget=forms.TextInput({"autofocus": True}),
        )


class GroupsField(forms.MultipleChoiceField):
    def __init__(self) -> None:
        super().__init__(
            choices=lambda: Group.objects.order_by("name").values_list("name", "name"),
            required=False,
            widget=forms.CheckboxSelectMultiple,
            help_text="With no group, every type of event can be read.",
        )


class RoleField(forms.TypedChoiceField):
    def __init__(self, *roles: Role, **options: Any) -> None:
        super().__init__(choices=[(role, role.label) for role in roles], coerce=Role, **options)


class RightsForm(forms.Form):
    role = RoleField(
        Role.VIEWER,
        Role.OPERATOR,
        Role.ADMIN,
        help_text="A viewer reads, an operator also steers and approves, an admin also configures.",
    )
    groups = GroupsField()


class NewUserForm(RightsForm):
    name = NameField()
    field_order = ["name"]


class UserForm(RightsForm, EditForm):
    active = forms.BooleanField(
        required=False,
        help_text="Untick it to sign them out everywhere, and remove their password and passkeys.",
    )


class TokenForm(forms.Form):
    name = NameField()
    role = RoleField(*Role)
    agent = forms.CharField(
        required=False,
        validators=[validator(check_agent)],
        help_text="Confines it to this agent's sessions.",
    )
    expires = forms.CharField(
        label="Expires in",
        validators=[validator(expiry_after)],
        required=False,
        help_text="Such as 12h or 30d. Empty is never.",
    )
    scopes = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="Further scopes of memory for a confined token, one a line: user:42, user:*",
    )
    groups = GroupsField()

    def clean_scopes(self) -> list[str]:
        scopes = [line.strip() for line in self.cleaned_data["scopes"].splitlines() if line.strip()]
        validator(checked_scopes)(scopes)
        for scope in scopes:
            validator(check_agent_of_scope)(scope)
        return scopes


class TypesForm(EditForm):
    types = forms.MultipleChoiceField(
        label="Its members read",
        choices=lambda: [(name, name) for name in sorted(grantable_types())],
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Other events show as placeholders. A model's reply may still quote anything.",
    )


class NewGroupForm(TypesForm):
    name = NameField()
    field_order = ["name"]

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if Group.objects.filter(name=name).exists():
            raise forms.ValidationError(f"There is a group {name} already.")
        return name


class EventsForm(forms.Form):
    session = forms.CharField(required=False, max_length=128)
    type = forms.ChoiceField(
        required=False,
        choices=lambda: [("", "Every type"), *((name, name) for name in sorted(grantable_types()))],
    )
    before = forms.IntegerField(required=False, min_value=1, max_value=2**62)
