"""The release's Python names, commands and routes, against today's."""

import inspect
from functools import reduce
from importlib import import_module

import pytest

from tests.released import surface
from tests.released.scene import RELEASE


def released(listing):
    return (RELEASE / f"{listing}.txt").read_text().splitlines()


def takes_every_call(function, parameters):
    """Whether each call that fitted `parameters`, such as `a, *, b=...`, means the same to it."""
    then = inspect.signature(eval(f"lambda {parameters}: None")).parameters.values()
    now = inspect.signature(function)
    placed = [p.name for p in then if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rests = {p.kind for p in then if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    single = [p for p in then if p.kind not in rests]
    try:
        for given in (single, [p for p in single if p.default is p.empty]):
            by_place = [p for p in given if p.kind == p.POSITIONAL_ONLY]
            now.bind(*by_place, **{p.name: p for p in given if p not in by_place})
    except TypeError:
        return False
    today = now.parameters.values()
    places = [p.name for p in today if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if inspect.Parameter.VAR_POSITIONAL not in rests:
        places = places[: len(placed)]
    return places == placed and rests <= {p.kind for p in today}


def test_every_released_name_is_there_and_takes_the_same_arguments():
    broken = []
    for line in released("names"):
        name, bracket, parameters = line.strip().removesuffix(")").partition("(")
        try:
            if not line.startswith(" "):
                module = name
                import_module(module)
                continue
            found = reduce(getattr, name.split("."), import_module(module))
        except (ImportError, AttributeError) as error:
            broken.append(f"{module}: {error}")
            continue
        if bracket and not takes_every_call(found, parameters):
            broken.append(f"{module}:{line} is now {inspect.signature(found)}")

    assert list(dict.fromkeys(broken)) == []


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda a, b=1, new=1, *, c=1, newer=1: None, True),
        (lambda a=1, b=1, c=1: None, True),
        (lambda a, renamed=1, *, c=1: None, False),
        (lambda a, new=1, b=1, *, c=1: None, False),
        (lambda a, b, *, c=1: None, False),
        (lambda a, *, b=1, c=1: None, False),
        (lambda a, b=1, *, c=1, new: None, False),
        (lambda a, b=1: None, False),
    ],
)
def test_a_function_may_only_gain_optional_parameters(function, fits):
    assert takes_every_call(function, "a, b=..., *, c=...") == fits


def test_every_released_command_takes_what_it_took_and_needs_no_more():
    then, now = set(released("commands")), set(surface.commands())

    assert {line for line in then - now if ": needs " not in line} == set()
    assert {line for line in now - then if line.partition(": needs ")[0] in then} == set()


def test_every_released_route_is_there():
    assert set(released("routes")) - set(surface.routes()) == set()
