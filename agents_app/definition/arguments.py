"""Checks a call's arguments against its tool's JSON Schema."""

import re
from typing import Any

from sessions_app.messages import ToolSpec
from sessions_app.values import JsonObject


def validator_class(schema: JsonObject) -> Any:
    """Return the validator for the draft that the schema names, by default the latest."""
    from jsonschema.validators import Draft202012Validator, validator_for

    return validator_for({"$schema": str(schema.get("$schema"))}, default=Draft202012Validator)


def mistake_in(spec: ToolSpec, arguments: JsonObject) -> str | None:
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # An empty registry keeps a `$ref` in a schema from fetching anything.
    validator = validator_class(spec.parameters)(spec.parameters, registry=Registry())
    try:
        error = best_match(validator.iter_errors(arguments))
    except Unresolvable as unresolvable:
        return f"The tool's own schema cannot be read: {unresolvable.ref} is missing."
    except RecursionError:
        return "The tool's own schema cannot be read: it refers to itself without end."
    except re.error:
        return None  # An MCP server's pattern in another dialect, which the server checks itself.
    if error is None:
        return None
    place = error.json_path.replace("$", "arguments", 1)
    return f"The arguments do not fit the schema. {place}: {error.message[:500]}"
