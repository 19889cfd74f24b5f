"""Stored model connections, and where their keys come from."""

from sessions_app import vault
from sessions_app.errors import NotFound
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.log.masking import hold_secret
from sessions_app.models import ModelConnection


def save_connection(name: str, spec: ModelSpec, api_key: str | None = None) -> str:
    """Say whether it was `created`, `updated` or `unchanged`.

    With no `api_key` a stored one is kept, unless it would now go to another server.
    """
    row = ModelConnection.objects.filter(name=name).first() or ModelConnection(name=name)
    before = ModelSpec.model_validate_json(row.spec) if row.spec else spec
    if api_key is not None:
        row.encrypted_key = vault.encrypt(api_key) if api_key else ""
    elif (before.protocol, before.base_url) != (spec.protocol, spec.base_url) or spec.api_key_env:
        row.encrypted_key = ""
    row.reported_window = (
        None  # The server may have been given more room; if not, it says so again.
    )
    row.spec = spec.model_dump_json(exclude_unset=True)
    outcome = "unchanged" if before == spec and api_key is None else "updated"
    outcome = outcome if row.pk else "created"
    row.save()
    return outcome


def read_spec(name: str) -> ModelSpec:
    return _spec_of(_row(name))


def connect(name: str) -> Connection:
    row = _row(name)
    spec = _spec_of(row)
    if spec.api_key_env:
        key = vault.from_environment(spec.api_key_env)
    else:
        key = vault.decrypt(row.encrypted_key) if row.encrypted_key else ""
        hold_secret(key)
    return Connection(name, spec, key)


def request_room(spec: ModelSpec) -> int | None:
    """How many tokens a request may take, if the model's window is known."""
    return spec.context_window and spec.context_window - spec.reply_tokens


def note_window(name: str, window: int) -> None:
    """Remember the window that a server named when it refused a request."""
    ModelConnection.objects.filter(name=name).update(reported_window=min(window, 2**31 - 1))


def _row(name: str) -> ModelConnection:
    row = ModelConnection.objects.filter(name=name).first()
    if row is None:
        raise NotFound(f"There is no model {name!r}.")
    return row


def _spec_of(row: ModelConnection) -> ModelSpec:
    spec = ModelSpec.model_validate_json(row.spec)
    windows = [window for window in (spec.context_window, row.reported_window) if window]
    return spec.model_copy(update={"context_window": min(windows, default=None)})
