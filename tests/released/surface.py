"""Lists what a program can depend on: Python names, commands, routes and the API's schema."""

import argparse
import ast
import enum
import inspect
import itertools
import json
import re
from importlib import import_module
from pathlib import Path

from django.core.management import get_commands, load_command_class

from tests.support import routes as urls

ROOT = Path(__file__).parents[2]
APPS = ("harness_site", "agents_app", "memory_app", "sessions_app")


def names():
    """Each module, and indented below it `NAME`, `function(a, b=...)` or `Class.method(self)`."""
    for file in sorted(file for app in APPS for file in (ROOT / app).rglob("*.py")):
        if "migrations" not in file.parts:
            name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            module = import_module(name)
            assert Path(module.__file__) == file, "Another checkout was imported."
            defined = [*_members(module, ast.parse(file.read_text()).body)]
            yield name
            yield from (f" {n}" for n in dict.fromkeys([*defined, *getattr(module, "__all__", ())]))


def _members(owner, body):
    for node in body:
        if isinstance(node, ast.If):
            yield from _members(owner, node.body + node.orelse)
        for name in _bound_by(node):
            if name.startswith("_") or name in ("logger", "Meta") or not hasattr(owner, name):
                continue
            value = getattr(owner, name)
            yield name + (_parameters(value) if hasattr(node, "name") else "")
            if isinstance(node, ast.ClassDef):
                yield from (f"{name}.{member}" for member in _members(value, node.body))


def _bound_by(node):
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [node.name]
    targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
    parts = (part for target in targets for part in getattr(target, "elts", [target]))
    return [part.id for part in parts if isinstance(part, ast.Name)]


def _parameters(value):
    """None for a property, nor for a class that Python itself constructs, such as an enum."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return ""
    if isinstance(value, enum.EnumType):
        return ""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if _is_bare(each) else ...)
        for each in parameters
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def _is_bare(parameter):
    return parameter.default is parameter.empty


def commands():
    """A line for each command, each argument or choice that it takes, and each that it needs."""
    for name, app in sorted(get_commands().items()):
        if app in APPS:
            command = load_command_class(app, name)
            parser = argparse.ArgumentParser(add_help=False)
            command.add_arguments(parser)
            yield from _arguments(name, parser)


def _arguments(command, parser):
    yield command
    places = (f"#{place}" for place in itertools.count(1))
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _arguments(f"{command} {name}", inner)
        elif action.dest != "help":
            values = {0: [], None: ["VALUE"], "?": ["VALUE"]}.get(action.nargs, ["VALUE", "..."])
            for name in action.option_strings or [next(places)]:
                yield f"{command}: takes {name}"
                yield from (f"{command}: takes {name} {v}" for v in action.choices or values)
                if action.required and action.nargs != "*":
                    yield f"{command}: needs {name}"


def routes():
    """Those of pages, the API and sockets. A part's name is no part of an address."""
    sockets = import_module("harness_site.asgi").application.application_mapping["websocket"]
    found = [*urls.routes(), *urls.routes(sockets.routes, "ws:/")]
    return sorted({re.sub(r"<\w+>", "<>", route) for route in found})


def openapi():
    return json.loads(json.dumps(import_module("harness_site.api").api.get_openapi_schema()))
