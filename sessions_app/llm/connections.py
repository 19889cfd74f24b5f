"""Stored model connections, and where their keys come from."""

from contextlib import suppress

from django.db.models import QuerySet
from pydantic import ValidationError

from sessions_app.db.prepared import prepared
from sessions_app.errors import NotFound
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.masking import known_secrets, vault
from sessions_app.masking.mask import register_secret
from sessions_app.models import ModelConnection
from sessions_app.values import JsonObject


def save_connection(name: str, spec: ModelSpec, api_key: str | None = None) -> str:
    """Say whether it was `created`, `updated` or `unchanged`.

    With no `api_key` a stored one is kept, unless it would now go to another server.
    """
    _hold_secrets_of(spec)
    register_secret(api_key or "")
    row = ModelConnection.objects.filter(name=name).first() or ModelConnection(name=name)
    before = _stored_spec(row) if row.spec else spec
    is_same_server = (before.protocol, before.base_url) == (spec.protocol, spec.base_url)
    is_same_key = api_key in (None, _stored_key(row))
    if not is_same_key:
        row.encrypted_key = vault.encrypt(api_key) if api_key else ""
    elif api_key is None and (spec.api_key_env or not is_same_server):
        row.encrypted_key = ""
    # The server may have been given more room; if not, it says so again.
    row.reported_window = None
    row.spec = vault.seal(spec, replacing=row.spec)
    outcome = "unchanged" if before == spec and is_same_key else "updated"
    outcome = outcome if row.pk else "created"
    row.save()
    return outcome


def read_spec(name: str) -> ModelSpec:
    return _spec_of(_row(name))


def stored_settings(name: str) -> JsonObject:
    """Its table as it was given, with the key if one is stored."""
    row = _row(name)
    table = _stored_spec(row).model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return table | {"api_key": _stored_key(row)} if row.encrypted_key else table


def lost_secrets(name: str) -> list[vault.Place]:
    """List the places in its table of the secrets that another secret key encrypted."""
    return list(vault.lost_in(stored_settings(name)))


def connect(name: str) -> Connection:
    row = _row(name)
    spec = _spec_of(row)
    key = vault.from_environment(spec.api_key_env) if spec.api_key_env else _stored_key(row)
    return connection_to(name, spec, key)


def connection_to(name: str, spec: ModelSpec, key: str) -> Connection:
    """Make a connection, unless one of its secrets is lost."""
    table = spec.model_dump(exclude_unset=True) | {"api_key": key}
    vault.refuse_lost(f"the model {name}", vault.lost_in(table))
    register_secret(key)
    return Connection(name, spec, key)


def request_room(spec: ModelSpec) -> int | None:
    """How many tokens a request may take, if the model's window is known."""
    return spec.context_window and spec.context_window - spec.reply_tokens


def note_window(name: str, window: int) -> None:
    """Remember the window that a server named when it refused a request."""
    ModelConnection.objects.filter(name=name).update(reported_window=min(window, 2**31 - 1))


@known_secrets.source
def _hold_the_secrets_of_every_model() -> None:
    for row in ModelConnection.objects.all():
        # One model that cannot be read must not stop every request.
        with suppress(ValidationError):
            _hold_secrets_of(_stored_spec(row))
            register_secret(_stored_key(row))


def _hold_secrets_of(spec: ModelSpec) -> None:
    known_secrets.register_variable(spec.api_key_env)
    known_secrets.register_credential_headers(spec.headers)
    known_secrets.register_from_fields(spec.extra_body)


def _stored_key(row: ModelConnection) -> str:
    return row.encrypted_key and vault.decrypt_or_mask(row.encrypted_key)


@prepared
def _rows_named(name: str) -> QuerySet[ModelConnection]:
    return ModelConnection.objects.filter(name=name)


def _row(name: str) -> ModelConnection:
    row = next(iter(_rows_named(name)), None) if name.isprintable() else None
    if row is None:
        raise NotFound(f"There is no model {name!r}.")
    return row


def _stored_spec(row: ModelConnection) -> ModelSpec:
    return ModelSpec.model_validate(vault.unseal_or_mask(row.spec))


def _spec_of(row: ModelConnection) -> ModelSpec:
    spec = _stored_spec(row)
    windows = [window for window in (spec.context_window, row.reported_window) if window]
    return spec.model_copy(update={"context_window": min(windows, default=None)})
