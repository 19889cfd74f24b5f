"""Keeps what the server holds, its programs, variables and stored secrets, from being redirected.

An admin of the console need not have a shell on its server. So a secret goes only to the address
for which it was given, and only `harness apply` names a variable or a program.
"""

from collections import defaultdict
from collections.abc import Iterator

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.whole_file import AgentFile
from agents_app.models import Agent
from agents_app.setup.hide_secrets import Place, concealed, rewritten, split_at_server, strings_in
from agents_app.setup.tables import stored_tables, table_of
from sessions_app.errors import Forbidden, Invalid
from sessions_app.masking.mask import contains_mask
from sessions_app.values import JsonObject

# A header, or a field of the body, can tell a proxy where to forward a request.
_ADDRESS_KEYS = {"protocol", "base_url", "url", "headers", "extra_body", "command", "env"}
_VARIABLE_KEYS = {"api_key_env", "bearer_env", "notify_env", "secret_env"}
# These are masked before a model reads them, so a mask is as good as what it stands for.
_PROSE_KEYS = {"instructions", "description", "reason"}

Address = set[tuple[Place, str]]


def with_secrets(given: JsonObject, earlier: JsonObject | None = None) -> JsonObject:
    """Put back each secret that a mask stands for, as it is stored now or else was `earlier`."""
    masked = {place for place, text in strings_in(given).items() if contains_mask(text)}
    if not masked:
        return given
    stored = stored_tables(models=_named(masked, "models"), agents=_named(masked, "agents"))
    secrets = _secrets_for(given, earlier or {}) | _secrets_for(given, stored)

    def put_back(place: Place, text: str) -> str:
        if place in masked and place not in secrets and place[-1] not in _PROSE_KEYS:
            raise Invalid(
                f"{'.'.join(place)}: Enter this secret again. A mask stands only for one that this "
                "console has stored, with the same address and headers.",
                code="secret_required",
            )
        return secrets.get(place, text)

    tables: JsonObject = rewritten(given, put_back)
    return tables


def refuse_overreach(file: AgentFile) -> None:
    """Refuse a file that adds code, names a variable, or sends a stored key somewhere new.

    This is for a caller who has no shell. Whatever is there already may be kept, or removed.
    """
    for name, definition in file.agents.items():
        _refuse_new_code(name, definition)
    given, stored = table_of(file), stored_tables(models=file.models, agents=file.agents)
    granted = [use for _, use in _uses_of_variables(stored)]
    for place, use in _uses_of_variables(given):
        if use not in granted:
            raise Forbidden(
                f"{'.'.join(place)}: Only `harness apply` can name one of the server's "
                "environment variables, or change where it is sent.",
                code="shell_required",
            )
    now, before = _addresses(given), _addresses(stored)
    for name, entry in file.models.items():
        has_key = "api_key" in stored["models"].get(name, {})
        if has_key and entry.api_key is None and now["models", name] != before["models", name]:
            raise Forbidden(
                f"models.{name}.api_key: The address has changed, so enter the key again, "
                "or an empty one to remove it.",
                code="secret_required",
            )


def needing_a_shell(old: AgentDefinition, new: AgentDefinition) -> Iterator[str]:
    """Name each program and use of a variable that only `harness apply` could add to `old`."""
    kept = _code_in(old)
    yield from (f"the program behind {code['name']}" for code in _code_in(new) if code not in kept)
    before, after = ({"agents": {"": table_of(each)}} for each in (old, new))
    granted, variables = [use for _, use in _uses_of_variables(before)], strings_in(after)
    for place, use in _uses_of_variables(after):
        if use not in granted:
            what = "notifications to" if place[-1] == "notify_env" else f"{place[3]}'s token from"
            yield f"{what} {variables[place]}"


def _named(places: set[Place], kind: str) -> set[str]:
    return {place[1] for place in places if len(place) > 1 and place[0] == kind}


def _secrets_for(given: JsonObject, stored: JsonObject) -> dict[Place, str]:
    """The stored strings that `given` repeats, as they were shown and beside the same address."""
    shown, real = concealed(stored), strings_in(stored)
    now, before = _addresses(given), _addresses(shown)
    repeated = strings_in(given).items() & strings_in(shown).items()
    return {
        place: real[place]
        for place, _ in repeated
        if now[server := split_at_server(place)[0]] == before[server]
    }


def _addresses(tables: JsonObject) -> dict[Place, Address]:
    """Collect all that decides where the requests of each model, tool and MCP server go."""
    found: dict[Place, Address] = defaultdict(set)
    for place, text in strings_in(tables).items():
        server, key = split_at_server(place)
        if key and key[0] in _ADDRESS_KEYS and (key, text) != (("protocol",), "openai"):
            found[server].add((key, text))
    return found


def _uses_of_variables(tables: JsonObject) -> Iterator[tuple[Place, object]]:
    addresses = _addresses(tables)
    for place, variable in strings_in(tables).items():
        server, key = split_at_server(place)
        if key and key[0] in _VARIABLE_KEYS:
            yield place, (place[:2], key, variable, addresses[server])


def _refuse_new_code(name: str, definition: AgentDefinition) -> None:
    """Refuse a new or changed Python tool or MCP command. A command's `pass_env` is part of it."""
    agent = Agent.objects.filter(name=name).first()
    kept = _code_in(agent.definition) if agent else []
    for code in _code_in(definition):
        if code not in kept:
            raise Forbidden(
                f"agents.{name}: {code['name']} runs code on the server, so only `harness apply` "
                "can add or change it.",
                code="shell_required",
            )


def _code_in(definition: AgentDefinition) -> list[JsonObject]:
    """Python tools and stdio servers, each with the folders in which it is looked for."""
    local = (each for each in (*definition.tools, *definition.mcp) if each.url is None)
    return [each.model_dump() | {"folders": definition.folders} for each in local]
