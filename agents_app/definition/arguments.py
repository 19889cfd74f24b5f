"""Checks a call's arguments against its tool's JSON Schema."""

from typing import Any

import orjson

from sessions_app import patterns
from sessions_app.messages import ToolSpec
from sessions_app.sandbox import TooCostly, limited
from sessions_app.values import JsonObject


class _Patterns:
    @staticmethod
    def search(pattern: str, text: str) -> object:
        try:
            return patterns.search(pattern, text)
        except ValueError:
            return True  # It is in another dialect, and an MCP server checks its own.


def validator_class(schema: JsonObject) -> Any:
    """Return the validator for the draft that the schema names, by default the latest."""
    from jsonschema.validators import Draft202012Validator, validator_for

    return validator_for({"$schema": str(schema.get("$schema"))}, default=Draft202012Validator)


def mistake_in(spec: ToolSpec, arguments: JsonObject) -> str | None:
    """Say what is wrong with the arguments. Those that cost too much to check are wrong too."""
    try:
        return limited(_mistake_in, spec.parameters, arguments)
    except (TooCostly, TimeoutError) as cause:
        return f"The arguments cannot be checked against the tool's schema: {cause}."


def _mistake_in(schema: JsonObject, arguments: JsonObject) -> str | None:
    from jsonschema import _keywords, _legacy_keywords, _utils
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # It calls `re.search` in each of these, and offers no other way to change the engine.
    for module in (_keywords, _legacy_keywords, _utils):
        vars(module)["re"] = _Patterns
    # An empty registry keeps a `$ref` in a schema from fetching anything.
    validator = validator_class(schema)(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(arguments))
    except Unresolvable as unresolvable:
        return f"The tool's own schema cannot be read: {unresolvable.ref} is missing."
    except RecursionError:
        return "The tool's own schema cannot be read: it refers to itself without end."
    if error is None:
        return None
    place = error.json_path.replace("$", "arguments", 1)
    return f"The arguments do not fit the schema. {place}: {error.message[:500]}"


def problem_in_schema(text: str) -> str | None:
    """Say why this JSON is no schema of a tool's arguments, if it is not."""
    from jsonschema import SchemaError

    schema = orjson.loads(text)
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return "it does not describe an object"
    if not isinstance(schema.get("required", []), list):
        return "`required` is not a list"
    try:
        # Formats go unchecked: a `pattern` in JavaScript's dialect is no mistake.
        validator_class(schema).check_schema(schema, format_checker=None)
    except SchemaError as error:
        return f"at {error.json_path[:100]}, {error.message[:200]}"
    return None
