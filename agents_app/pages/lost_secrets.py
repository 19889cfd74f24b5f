"""Lists the secrets that were stored under another secret key, and where to enter each again."""

from collections.abc import Iterator
from typing import NamedTuple

from django.urls import reverse

from agents_app.models import Agent
from agents_app.oversight.channels.store import all_channels, settings_of
from agents_app.setup.connecting import model_names
from agents_app.setup.edit import key_of
from agents_app.setup.hide_secrets import Place
from agents_app.setup.places import place_in_words
from sessions_app.llm.connections import lost_secrets


class LostSecret(NamedTuple):
    owner: str
    field: str
    form: str
    """The address of the form that has the field. Empty if only a file or the API can set it."""


def every_lost_secret() -> Iterator[LostSecret]:
    for name in model_names():
        for place in lost_secrets(name):
            yield LostSecret(f"Model {name}", place_in_words(place), reverse("model", args=[name]))
    for channel in all_channels():
        if not settings_of(channel):
            form = reverse("channel", args=[channel.name])
            yield LostSecret(f"Channel {channel.name}", "Its settings", form)
    for agent in Agent.objects.filter(retired=False).order_by("name"):
        for place in agent.lost_secrets:
            yield LostSecret(f"Agent {agent.name}", place_in_words(place), _form_for(agent, place))


def _form_for(agent: Agent, place: Place) -> str:
    match place:
        case ("instructions",):
            return reverse("agent-settings", args=[agent.name])
        case ("tools", name, *_) if any(t.url for t in agent.definition.tools if t.name == name):
            return reverse("edit-tool", args=[agent.name, name])
        case ("webhooks", name, *_):
            return reverse("edit-webhook", args=[agent.name, name])
        case ("rules", index, _):
            rule = agent.definition.rules[int(index)]
            return reverse("edit-rule", args=[agent.name, key_of(rule)])
    return ""
