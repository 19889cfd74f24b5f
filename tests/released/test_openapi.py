"""Today's API only adds to the released one."""

import json
from functools import reduce
from operator import getitem

import pytest

from tests.released import surface
from tests.released.scene import RELEASE

FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


def released():
    return json.loads((RELEASE / "openapi.json").read_text())


def breaks(then, now):
    """Each place at which a client of the first document could fail on the second."""
    before, after = dict(operations(then)), dict(operations(now))
    for name, old in before.items():
        if name not in after:
            yield f"{name} is gone"
        else:
            yield from compare(old["takes"], after[name]["takes"], f"{name} takes", True)
            yield from compare(old["gives"], after[name]["gives"], f"{name} gives", False)


def operations(document):
    """Each with all that it takes as one schema, and all that it gives as another."""
    for path, methods in inlined(document["paths"], document).items():
        for method, operation in methods.items():
            takes = {f"{p['in']}:{p['name']}": p for p in operation["parameters"]}
            if body := operation.get("requestBody"):
                takes["body"] = body | {"schema": contents(body)}
            gives = {status: contents(each) for status, each in operation["responses"].items()}
            schema = {
                "properties": {name: each["schema"] for name, each in takes.items()},
                "required": [name for name, each in takes.items() if each.get("required")],
            }
            name = f"{method} {path} ({operation['operationId']})"
            yield name, {"takes": schema, "gives": {"properties": gives}}


def contents(message):
    kinds = message.get("content", {})
    return {"properties": {kind: each.get("schema", {}) for kind, each in kinds.items()}}


def inlined(value, document, within=()):
    """Without references, so that a schema may be renamed."""
    if isinstance(value, list):
        return [inlined(each, document, within) for each in value]
    if not isinstance(value, dict):
        return value
    if reference := value.get("$ref"):
        target = {} if reference in within else reduce(getitem, reference.split("/")[1:], document)
        return inlined(target, document, (*within, reference))
    return {key: inlined(each, document, within) for key, each in value.items()}


def variants(schema):
    inner = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    return [each for part in inner for each in variants(part)] if inner else [schema]


def compare(then, now, place, is_input):
    before, after = variants(then), variants(now)
    for old in before:
        alike = [new for new in after if new.get("type") == old.get("type")]
        found = [list(differences(old, new, place, is_input)) for new in alike]
        yield from min(found, key=len, default=[f"{place} is retyped"])
    if not is_input and {new.get("type") for new in after} - {old.get("type") for old in before}:
        yield f"{place} has a new type"


def differences(old, new, place, is_input):
    for name, schema in old.get("properties", {}).items():
        if name in new.get("properties", {}):
            yield from compare(schema, new["properties"][name], f"{place} {name}", is_input)
        else:
            yield f"{place} {name} is gone"
    for key in ("items", "additionalProperties"):
        if isinstance(old.get(key), dict):
            inner = new[key] if isinstance(new.get(key), dict) else {}
            yield from compare(old[key], inner, f"{place} {key}", is_input)

    was, is_now = set(old.get("required", ())), set(new.get("required", ()))
    for name in is_now - was if is_input else was - is_now:
        yield f"{place} {name} is now {'required' if is_input else 'optional'}"
    if "enum" in new and (set(old["enum"]) - set(new["enum"]) if "enum" in old else is_input):
        yield f"{place} has lost values"
    if old.get("format") != new.get("format"):
        yield f"{place} has another format"
    if is_input and (
        any(new[key] > old.get(key, -float("inf")) for key in FLOORS if key in new)
        or any(new[key] < old.get(key, float("inf")) for key in CEILINGS if key in new)
        or new.get("pattern") not in (None, old.get("pattern"))
        or (new.get("additionalProperties") is False and old.get("additionalProperties", True))
    ):
        yield f"{place} is stricter"


def test_the_api_only_adds_to_the_released_one():
    assert list(breaks(released(), surface.openapi())) == []


@pytest.mark.parametrize(
    ("place", "value", "is_break"),
    [
        ("paths /api/v1/status", None, True),
        ("paths /api/v1/approvals post", None, True),
        ("paths /api/v1/approvals get parameters", [], True),
        ("paths /api/v1/approvals get responses 200", None, True),
        ("paths /api/v1/approvals get responses 404", {}, False),
        ("paths /api/v1/approvals get description", "Other words.", False),
        ("components schemas Backlog properties backlog", None, True),
        ("components schemas Backlog properties backlog type", "string", True),
        ("components schemas Backlog properties more", {"type": "string"}, False),
        ("components schemas Backlog required", [], True),
        ("components schemas OneDecision required", ["decision", "note"], True),
        ("components schemas OneDecision required", [], False),
        ("components schemas OneDecision properties decision enum", ["approve"], True),
        ("components schemas BatchDecision properties ids maxItems", 10, True),
        ("components schemas BatchDecision properties ids maxItems", 10_000, False),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(place, value, is_break):
    document = released()
    *parents, key = place.split()
    parent = reduce(getitem, parents, document)
    if value is None:
        del parent[key]
    else:
        parent[key] = value

    assert any(breaks(released(), document)) == is_break
