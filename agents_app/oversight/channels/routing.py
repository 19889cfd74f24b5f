"""Works out where an agent's notification goes, and sends it to one such destination.

A destination is a short text, so that a job can name it: `@` and a channel's name, or the index of
an address in the agent's `notify_env`.
"""

from agents_app.definition.fields import split_addresses
from agents_app.definition.notify import DEFAULT_KINDS, Kind
from agents_app.events import Severity
from agents_app.models import Agent, Channel
from agents_app.oversight.channels.store import all_channels, deliver
from agents_app.oversight.channels.transport import send_to
from sessions_app.masking import vault
from sessions_app.work.bulkheads import take_share


def default_channels() -> list[str]:
    return list(all_channels().filter(is_default=True).values_list("name", flat=True))


def channels_for(agent: Agent, kind: Kind, severity: Severity) -> list[str]:
    if (chosen := agent.definition.notify) is not None:
        return [each.channel for each in chosen if each.takes(kind, severity)]
    return default_channels() if kind in DEFAULT_KINDS else []


def destinations_for(agent: Agent, kind: Kind, severity: Severity) -> list[str]:
    addresses = address_destinations(agent) if kind in DEFAULT_KINDS else []
    return [*map(channel_destination, channels_for(agent, kind, severity)), *addresses]


def channel_destination(name: str) -> str:
    return f"@{name}"


def address_destinations(agent: Agent) -> list[str]:
    """A variable that is not set counts as one address, which fails and so holds up no other."""
    try:
        return [str(index) for index, _ in enumerate(_addresses(agent))]
    except vault.SecretMissing:
        return ["0"]


def in_words(destination: str) -> str:
    return f"Address {int(destination) + 1}" if destination.isdecimal() else destination[1:]


def send_to_destination(agent: Agent, destination: str, title: str, body: str) -> None:
    """Send a message, unless its destination has been removed meanwhile."""
    if not destination.isdecimal():
        if channel := Channel.objects.filter(name=destination[1:]).first():
            take_share(f"the channel {channel.name}")
            deliver(channel, title, body)
    elif (index := int(destination)) < len(addresses := _addresses(agent)):
        take_share(f"address {index + 1} of {agent.definition.notify_env}")
        send_to(addresses[index], title, body)


def _addresses(agent: Agent) -> list[str]:
    variable = agent.definition.notify_env
    return split_addresses(vault.from_environment(variable)) if variable else []
