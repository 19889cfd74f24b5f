"""Rewrites a tool's JSON Schema into one that every provider takes.

The result may allow more than the original, against which a call is still checked. Logged requests
are rebuilt with this code, so a change to its output needs a new value of `tool_schemas`.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from sessions_app.memo import by_content
from sessions_app.values import JsonObject

MAX_INLINED_REFS = 200
MAX_REF_DEPTH = 8
_NOT_AT_THE_ROOT = {"anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"}
_SCHEMAS_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_SCHEMAS = {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
_SCHEMAS |= {"additionalProperties", "unevaluatedProperties", "propertyNames"}
_SCHEMAS |= {"anyOf", "oneOf", "allOf", "not", "if", "then", "else"}
# Unicode classes, named groups, look-arounds and the like, which some providers cannot compile.
_UNPORTABLE = re.compile(r"\\[pPkc]|\\u\{|\(\?[<=!]|\[\^\]")


@by_content(entries=512, max_bytes=20_000)
def portable(schema: JsonObject, *, inline_refs: bool) -> JsonObject:
    """Return the schema as one plain object, without the patterns that some providers refuse."""
    references = _References(schema)
    if schema.keys() & _NOT_AT_THE_ROOT:
        schema = _flattened(schema, references, ())
    if inline_refs:
        used = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
        schema = _inlined(used, references, ())
    return _with_plain_patterns(schema)


class _References:
    """Follows a schema's own references, within limits: they can loop, or double at each level."""

    def __init__(self, root: JsonObject) -> None:
        self.root = root
        self.left = MAX_INLINED_REFS

    def follow(self, reference: object, within: tuple[object, ...]) -> JsonObject:
        """Return what it points to, or else the schema that allows anything."""
        self.left -= 1
        if self.left < 0 or reference in within or len(within) >= MAX_REF_DEPTH:
            return {}
        start, *steps = unquote(str(reference)).split("/")
        found: Any = self.root if start == "#" else None
        for step in steps:
            if isinstance(found, list):
                found = {str(place): item for place, item in enumerate(found)}
            key = step.replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}


def _flattened(schema: Any, references: _References, within: tuple[object, ...]) -> JsonObject:
    """Merge the branches' properties. One is required only if no branch does without it."""
    if not isinstance(schema, dict):
        return {}

    def branches(key: str) -> list[JsonObject]:
        return [_flattened(branch, references, within) for branch in _list(schema.get(key))]

    always = [schema, *branches("allOf")]
    if reference := schema.get("$ref"):
        target = references.follow(reference, within)
        always.append(_flattened(target, references, (*within, reference)))
    choices = [found for key in ("anyOf", "oneOf") if (found := branches(key))]

    required = [name for part in always for name in _list(part.get("required"))]
    for choice in choices:
        first, *others = (_list(branch.get("required")) for branch in choice)
        required += [name for name in first if all(name in other for other in others)]
    properties: JsonObject = {}
    for group in [*([part] for part in always), *choices]:
        for name, forms in _properties_in(group).items():
            properties.setdefault(name, forms[0] if len(forms) == 1 else {"anyOf": forms})
    kept = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_ROOT}
    names = list(dict.fromkeys(map(str, required)))
    return kept | {"properties": properties} | ({"required": names} if names else {})


def _properties_in(branches: list[JsonObject]) -> dict[str, list[Any]]:
    """Return the distinct forms that each property takes."""
    found: dict[str, list[Any]] = {}
    for branch in branches:
        properties = branch.get("properties")
        for name, form in properties.items() if isinstance(properties, dict) else ():
            if form not in found.setdefault(name, []):
                found[name].append(form)
    return found


def _inlined(schema: JsonObject, references: _References, within: tuple[object, ...]) -> JsonObject:
    own = _each_subschema(schema, lambda inner: _inlined(inner, references, within))
    if (reference := own.pop("$ref", None)) is None:
        return own
    return _inlined(references.follow(reference, within), references, (*within, reference)) | own


def _with_plain_patterns(schema: JsonObject) -> JsonObject:
    schema = _each_subschema(schema, _with_plain_patterns)
    if _UNPORTABLE.search(str(schema.get("pattern", ""))):
        note = f"Must match the pattern {schema.pop('pattern')}"
        schema["description"] = f"{schema.get('description', '')}\n{note}".strip()
    by_pattern = schema.get("patternProperties")
    if isinstance(by_pattern, dict) and any(map(_UNPORTABLE.search, by_pattern)):
        del schema["patternProperties"]
        schema.pop("additionalProperties", None)  # It would now cover those properties too.
    return schema


def _each_subschema(schema: JsonObject, change: Callable[[JsonObject], JsonObject]) -> JsonObject:
    """Copy the schema, changing those within it. Defaults and examples only look like schemas."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    copy = dict(schema)
    for key in schema:
        if key in _SCHEMAS:
            copy[key] = changed(schema[key])
        elif key in _SCHEMAS_BY_NAME and isinstance(schema[key], dict):
            copy[key] = {name: changed(inner) for name, inner in schema[key].items()}
    return copy


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
