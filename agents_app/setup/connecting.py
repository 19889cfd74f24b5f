"""Saves or removes a model for a form or the API, or connects to one without saving it."""

from itertools import count

from django.db import transaction
from django.utils.crypto import salted_hmac

from agents_app.models import Agent
from agents_app.setup.agent_file import agent_file_from
from agents_app.setup.apply import apply_file
from agents_app.setup.secret_guard import refuse_overreach
from agents_app.setup.tables import stored_tables
from sessions_app.errors import Conflict, NotFound
from sessions_app.llm.connections import connection_to, stored_settings
from sessions_app.llm.spec import Connection
from sessions_app.log.audit import audit
from sessions_app.masking import vault
from sessions_app.models import ModelConnection, Session
from sessions_app.values import JsonObject, dumps


def model_names() -> list[str]:
    return list(ModelConnection.objects.order_by("name").values_list("name", flat=True))


def free_model_name(stem: str) -> str:
    taken = model_names()
    names = (f"{stem[:60]}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)


def revision_of(name: str) -> str:
    """Make a keyed hash of a model and its secrets, to detect edits. Empty if there is none."""
    if not ModelConnection.objects.filter(name=name).exists():
        return ""
    return salted_hmac("model", dumps(stored_settings(name)), algorithm="sha256").hexdigest()[:16]


def save_model(name: str, table: JsonObject, *, seen: str | None, actor: str) -> None:
    """Create or update a model. `seen` is the revision that the table was made from, if known."""
    file = agent_file_from({"models": {name: table}})
    with transaction.atomic():
        _require_as_seen(name, seen)
        apply_file(file, actor=actor)


def _require_as_seen(name: str, seen: str | None) -> None:
    """Lock the model, and refuse unless it has this revision."""
    ModelConnection.objects.select_for_update().filter(name=name).first()
    if seen == "" and revision_of(name):
        raise Conflict(
            f"There is a model called {name} already. Choose another name.", code="name_taken"
        )
    if seen and seen != revision_of(name):
        raise Conflict(
            f"Someone has changed {name} meanwhile, so nothing was done. Copy what you need, "
            "and reload.",
            code="edit_conflict",
        )


def remove_model(name: str, *, actor: str, seen: str | None = None) -> None:
    """Delete an unused model and its key. Its replies stay, and past requests still rebuild."""
    with transaction.atomic():
        if name not in model_names():
            raise NotFound(f"There is no model {name!r}.")
        _require_as_seen(name, seen)
        agents = [agent.name for agent in Agent.objects.all() if name in agent.definition.models]
        forks = Session.objects.filter(model=name).values_list("name", flat=True)
        if users := [*agents, *forks[:5]]:
            raise Conflict(
                f"{name} cannot be removed, because it serves {', '.join(users)}.",
                code="model_in_use",
            )
        ModelConnection.objects.filter(name=name).delete()
        audit(actor, "settings.model_removed", name)


def trial_connection(name: str, table: JsonObject) -> Connection:
    """Connect to an unsaved model, with the key that it would have if this table were saved."""
    file = agent_file_from({"models": {name: table}})
    refuse_overreach(file)
    entry = file.models[name]
    key = entry.api_key
    if entry.api_key_env:
        key = vault.from_environment(entry.api_key_env)
    elif key is None:
        key = stored_tables(models=[name])["models"].get(name, {}).get("api_key")
    return connection_to(name, entry.spec, key or "")
