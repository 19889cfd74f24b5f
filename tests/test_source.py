"""Rules about the source itself that import-linter cannot express."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

from sessions_app.errors import Conflict, Forbidden, Unavailable

ROOT = Path(__file__).parent.parent
APPS = ("sessions_app", "memory_app", "agents_app", "harness_site")

ENCODED = "(payload|salt|digest|hash|segment|segment_id)"
QUERIES = {"filter", "exclude", "get", "update", "values", "values_list", "only", "order_by"}
QUERIES |= {"Q", "F", "Length", "select", "read_events", "read_backwards", "events_of_runs"}
QUERIES |= {"newest", "matching", "events_of"}
GENERAL = {kind.__name__: kind for kind in (Conflict, Forbidden, Unavailable)}


@pytest.fixture(scope="module")
def nodes():
    """Every node of the apps' source, after the path of its file."""
    return [
        (path.relative_to(ROOT).as_posix(), node)
        for app in APPS
        for path in (ROOT / app).rglob("*.py")
        if "migrations" not in path.parts
        for node in ast.walk(ast.parse(path.read_text()))
    ]


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def uses_the_encoding(node):
    match node:
        case ast.Call(func=called, args=arguments, keywords=keywords) if name_of(called) in QUERIES:
            columns = [keyword.arg for keyword in keywords]
            if name_of(called) != "get":  # Which is a dictionary's, given a string.
                columns += [each.value for each in arguments if isinstance(each, ast.Constant)]
            return any(re.fullmatch(rf"{ENCODED}(__\w+)?", str(column)) for column in columns)
        case ast.Constant(value=str(text)):
            is_sql = re.search(r'(FROM|JOIN|UPDATE|INTO) "?event\b', text)
            return bool(re.search(rf"\b{ENCODED}\b" if is_sql else rf"^{ENCODED}__", text))
    return False


@pytest.mark.parametrize(
    ("code", "is_caught"),
    [
        ('rows.exclude(salt=b"")', True),
        ('rows.values_list("seq", "payload")', True),
        ('read_events(session, **{"payload__isnull": False})', True),
        ('execute("SELECT hash FROM event")', True),
        ('rows.filter(event_type="ALERT").unredacted()', False),
    ],
)
def test_a_use_of_the_encoding_is_recognised(code, is_caught):
    assert any(map(uses_the_encoding, ast.walk(ast.parse(code)))) == is_caught


def test_only_the_log_knows_how_an_event_row_is_encoded(nodes):
    """Others ask `sessions_app.log.rows`, or pass `archived` to a reader."""
    allowed = ("sessions_app/log/", "sessions_app/models/")
    outside = ((path, node) for path, node in nodes if not path.startswith(allowed))

    assert [f"{path}:{node.lineno}" for path, node in outside if uses_the_encoding(node)] == []


def test_a_refusal_that_a_client_could_act_on_has_a_code_of_its_own(nodes):
    def lacks_a_code(path, node):
        match node:
            case ast.Call(func=called, keywords=keywords) if name_of(called) in GENERAL:
                return "code" not in [keyword.arg for keyword in keywords]
            case ast.ClassDef(name=name, bases=[base]) if name_of(base) in GENERAL:
                subclass = getattr(import_module(path.removesuffix(".py").replace("/", ".")), name)
                return subclass.code == GENERAL[name_of(base)].code
        return False

    assert [f"{path}:{node.lineno}" for path, node in nodes if lacks_a_code(path, node)] == []
