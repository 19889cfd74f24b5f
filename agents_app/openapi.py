"""Turns the operations of an OpenAPI 3 document into tools' tables. It runs in the sandbox."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, urljoin

import yaml

MAX_OPERATIONS = 2_000
MAX_SCHEMA_NODES = 2_000
"""Of one operation, once its references are written out."""
_METHODS = ("get", "post", "put", "patch", "delete")

Table = dict[str, Any]


class Unusable(ValueError):
    """The message says why, in a sentence."""


@dataclass(frozen=True)
class Operation:
    table: Table
    problem: str | None = None


def read_operations(text: str, origin: str, base_url: str) -> list[Operation]:
    """`origin` is where the document came from, and `base_url` replaces its first server."""
    try:
        document = (
            json.loads(text) if text.lstrip()[:1] == "{" else yaml.load(text, yaml.CSafeLoader)
        )
        if not (isinstance(document, dict) and str(document.get("openapi")).startswith("3.")):
            raise Unusable("This is not an OpenAPI 3 document. Swagger 2 must be converted first.")
        return list(_operations(document, base_url or _server_of(document, origin)))
    except Unusable:
        raise
    except (
        yaml.YAMLError,
        ValueError,
        AttributeError,
        LookupError,
        TypeError,
        RecursionError,
    ) as e:
        raise Unusable(f"This is not an OpenAPI document, in JSON or YAML: {e!s:.300}") from None


def _server_of(document: Table, origin: str) -> str:
    server = (document.get("servers") or [{"url": "/"}])[0]
    url = re.sub(r"\{(\w+)\}", lambda it: str(server["variables"][it[1]]["default"]), server["url"])
    if not (url := urljoin(origin, url)).startswith("http"):
        raise Unusable("The document does not say where the API is. Give its address.")
    return str(url)


def _as_name(words: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "_", words).strip("_")[:58]


def _operations(document: Table, server: str) -> Iterator[Operation]:
    paths = {path: item for path, item in document["paths"].items() if path.startswith("/")}
    found = [
        (path, method) for path, item in paths.items() for method in _METHODS if method in item
    ]
    if len(found) > MAX_OPERATIONS:
        raise Unusable(f"A document may have at most {MAX_OPERATIONS:,} operations.")
    names = set()
    for number, (path, method) in enumerate(found):
        given = paths[path][method]
        name = _as_name(str(given.get("operationId") or "")) or _as_name(method + path)
        names.add(name := f"{name}_{number}" if name in names else name)
        words = str(given.get("summary") or given.get("description") or "")[:1000].strip()
        table = {"name": name, "description": words, "method": method.upper()}
        try:
            own = {key: given[key] for key in ("parameters", "requestBody") if key in given}
            own = _Inliner(document).inlined(own | {"shared": paths[path].get("parameters", [])})
            yield Operation(table | _request(own, server.rstrip("/") + path, method))
        except Unusable as problem:
            yield Operation(table, str(problem))


def _request(operation: Table, url: str, method: str) -> Table:
    """Build the address and the arguments' schema of one operation.

    Only a GET puts its other arguments in the query, so the rest have no optional one there.
    """
    properties, required, query = {}, [], []
    listed = (*operation["shared"], *operation.get("parameters", ()))
    for (place, name), each in {(each["in"], each["name"]): each for each in listed}.items():
        is_required = place == "path" or each.get("required")
        if place == "path" or (place == "query" and (is_required or method == "get")):
            described = {"description": each["description"]} if "description" in each else {}
            properties[name] = each.get("schema", {}) | described
            required += [name] if is_required else []
            query += [f"{quote(name)}={{{name}}}"] if place == "query" and method != "get" else []
    if method != "get" and "requestBody" in operation:
        for part in _parts_of_body(operation["requestBody"]["content"]):
            own = {k: v for k, v in part.get("properties", {}).items() if not v.get("readOnly")}
            twice = min(own.keys() & properties.keys(), default="")
            if f"{{{twice}}}" in url + str(query):
                raise Unusable(f"It has {twice} both in its address and in its body.")
            properties |= own
            required += [name for name in part.get("required", ()) if name in own]
    schema = {"type": "object", "properties": properties, "required": list(dict.fromkeys(required))}
    return {"url": url + ("?" + "&".join(query) if query else ""), "parameters": schema}


def _parts_of_body(content: Table) -> list[Table]:
    schema = content.get("application/json", {}).get("schema", {})
    parts = [schema, *schema.get("allOf", ())]
    if not any("properties" in part for part in parts):
        raise Unusable("Its body is not a JSON object with named fields.")
    return parts


@dataclass
class _Inliner:
    """Writes out references, within the document only. One that leads to itself takes anything."""

    document: Table
    room: int = MAX_SCHEMA_NODES

    def inlined(self, node: Any, within: tuple[str, ...] = ()) -> Any:
        self.room -= 1
        if self.room < 0:
            raise Unusable("Its schema is too large.")
        match node:
            case {"$ref": str(reference)}:
                if reference in within:
                    return {}
                return self.inlined(self._target(reference), (*within, reference))
            case dict():
                return _as_json_schema({str(k): self.inlined(v, within) for k, v in node.items()})
            case list():
                return [self.inlined(each, within) for each in node]
        return node if isinstance(node, str | int | float | None) else str(node)

    def _target(self, reference: str) -> Any:
        node = self.document
        for step in reference.split("/")[1:]:
            node = node.get(unquote(step).replace("~1", "/").replace("~0", "~"), {})
        if not (reference.startswith("#/") and node):
            raise Unusable(f"It refers to {reference[:100]}, which is not in the document.")
        return node


def _as_json_schema(schema: Table) -> Table:
    """Reword what OpenAPI 3.0 has in a form of its own."""
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    return schema
