"""Saves, reads, tests and removes channels. All of a channel's settings are stored encrypted."""

from contextlib import suppress

import orjson
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import TypeAdapter, ValidationError

from agents_app.definition.fields import Name
from agents_app.models import Agent, Channel
from agents_app.oversight.channels.services import SERVICES, Service, Settings
from agents_app.oversight.channels.transport import Undelivered, check_url, send_to
from sessions_app.access.links import absolute
from sessions_app.errors import Conflict, Invalid, NotFound
from sessions_app.log.audit import audit
from sessions_app.masking import known_secrets, vault
from sessions_app.masking.mask import register_secret
from sessions_app.values import dumps

MAX_CHANNELS = 100
_NAME: TypeAdapter[str] = TypeAdapter(Name)


def all_channels() -> QuerySet[Channel]:
    return Channel.objects.order_by("name")


def find_channel(name: str) -> Channel:
    if (channel := _named(name)) is None:
        raise NotFound(f"There is no channel {name[:64]!r}.")
    return channel


def settings_of(channel: Channel) -> dict[str, str]:
    """Return its settings, secrets and all. There are none if another secret key stored them."""
    with suppress(vault.SecretMissing):
        return dict(orjson.loads(vault.decrypt(channel.encrypted_settings)))
    return {}


def agents_using(channel: Channel) -> list[str]:
    """Name the agents that choose it, which leaves out those that get it as a default."""
    agents = Agent.objects.order_by("name")
    return [agent.name for agent in agents if channel.name in agent.definition.channels]


def save_channel(
    name: str,
    service: Service,
    given: Settings,
    *,
    is_default: bool,
    actor: str,
    is_new: bool = False,
) -> Channel:
    """Create or update a channel. A secret that is left out of `given` is kept."""
    try:
        _NAME.validate_python(name)
    except ValidationError:
        raise Invalid("Name: Expected 1 to 64 letters, digits, _ . or -.") from None
    stored = _named(name)
    if stored and is_new:
        raise Conflict(
            f"There is a channel called {name} already. Choose another name.", code="name_taken"
        )
    if not stored and Channel.objects.count() >= MAX_CHANNELS:
        raise Invalid(f"A console may have at most {MAX_CHANNELS} channels.")
    settings = _completed(service, given, stored)
    changes: dict[str, object] = {"service": service.key, "is_default": is_default}
    if not stored or (stored.service, settings_of(stored)) != (service.key, settings):
        encrypted = vault.encrypt(dumps(settings))
        changes |= {"encrypted_settings": encrypted, "last_delivery_at": None, "last_error": ""}
    with transaction.atomic():
        channel, created = Channel.objects.update_or_create(name=name, defaults=changes)
        action = f"settings.channel_{'created' if created else 'updated'}"
        audit(actor, action, name, service=service.key, default=is_default)
    return channel


def remove_channel(channel: Channel, *, actor: str) -> None:
    with transaction.atomic():
        if agents := agents_using(channel):
            raise Conflict(
                f"{channel} cannot be removed, because it serves {', '.join(agents)}.",
                code="channel_in_use",
            )
        channel.delete()
        audit(actor, "settings.channel_removed", channel.name)


def try_channel(name: str, service: Service, given: Settings, *, actor: str) -> None:
    """Send a test with these settings, and the stored secrets that saving them would keep."""
    stored = _named(name)
    settings = _completed(service, given, stored)
    if stored and settings == settings_of(stored):
        try_stored(stored, actor=actor)
    else:
        audit(actor, "settings.channel_tested", stored or "", service=service.key)
        send_to(service.url_of(settings), *_test_message())


def try_stored(channel: Channel, *, actor: str) -> None:
    audit(actor, "settings.channel_tested", channel, service=channel.service)
    deliver(channel, *_test_message())


def deliver(channel: Channel, title: str, body: str) -> None:
    """Send a message, and note on the channel how that went."""
    row = Channel.objects.filter(pk=channel.pk)
    try:
        if not (settings := settings_of(channel)):
            raise Undelivered(
                "Its settings were stored under another secret key. Enter them again."
            )
        send_to(SERVICES[channel.service].url_of(settings), title, body)
    except Undelivered as failure:
        row.update(last_delivery_at=timezone.now(), last_error=str(failure).replace("\0", ""))
        raise
    row.update(last_delivery_at=timezone.now(), last_error="")


def _test_message() -> tuple[str, str]:
    return "Test from Harness Console", f"Notifications work.\n{absolute('/')}"


def _named(name: str) -> Channel | None:
    return Channel.objects.filter(name=name).first() if name.isprintable() else None


def _completed(service: Service, given: Settings, stored: Channel | None) -> dict[str, str]:
    """Check the settings, with each stored secret that they leave out, unless it would move."""
    before = settings_of(stored) if stored and stored.service == service.key else {}
    kept = [f for f in service.fields if f.is_secret and f.key not in given and before.get(f.key)]
    settings = service.checked({each.key: before[each.key] for each in kept} | dict(given))
    if kept and any(settings[f.key] != before[f.key] for f in service.fields if f.is_address):
        raise Invalid(
            f"{kept[0].label}: The address has changed, so enter this again, or remove it.",
            code="secret_required",
        )
    check_url(service.url_of(settings))
    _register_secrets(service, settings)
    return settings


def _register_secrets(service: Service, settings: Settings) -> None:
    for secret in (settings.get(each.key, "") for each in service.fields if each.is_secret):
        register_secret(secret)
        known_secrets.register_from_url(secret)


@known_secrets.source
def _register_secrets_of_every_channel() -> None:
    for channel in Channel.objects.all():
        _register_secrets(SERVICES[channel.service], settings_of(channel))
