"""Draws the rows of a thread with the Jinja macros in `templates/macros/`.

A page has a hundred rows, and Django's templates take several times as long over each. So the
commonest events and the parts of rows are macros. All else is a Django template, and each kind
can include the other.
"""

from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from django.template import Context, Engine, defaultfilters
from django.urls import reverse
from jinja2 import Environment, FileSystemLoader

from sessions_app.models import Session

Macro = Callable[..., str]
"""Takes a `Page` first, and returns HTML that is marked as safe."""

_LIBRARIES = ("agents", "calls", "figures", "pieces", "prose")
_BUILT_IN = ("capfirst", "pluralize", "urlencode")
_ANY_SEQ = 2**63


class Page:
    """What a macro needs of the Django template that called it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._routes: dict[tuple[str, tuple[int, ...]], tuple[str, str, str]] = {}

    @cached_property
    def session(self) -> Session:
        session: Session = self.context["session"]
        return session

    @cached_property
    def is_operator(self) -> bool:
        return bool((principal := self.context.get("principal")) and principal.is_operator)

    @cached_property
    def trace_url(self) -> str:
        return f"{reverse('trace')}?session={quote(self.session.name, safe='')}"

    def url(self, route: str, seq: int | None = None, *rest: int) -> str:
        """The address of a route of the session, or of one of its events. Each is reversed once."""
        if (route, rest) not in self._routes:
            numbers = () if seq is None else (_ANY_SEQ, *rest)
            address = reverse(route, args=[self.session.name, *numbers])
            parts = address.rpartition(str(_ANY_SEQ)) if numbers else (address, "", "")
            self._routes[route, rest] = parts
        before, _, after = self._routes[route, rest]
        return before if seq is None else f"{before}{seq}{after}"

    def include(self, *names: str, **values: Any) -> str:
        """Render the first of these Django templates that exists, as `{% include %}` does."""
        with self.context.push(values):
            return Engine.get_default().select_template(list(names)).render(self.context)


@cache
def macros(file: str) -> dict[str, Macro]:
    """The macros of one file, by name."""
    return vars(_environment().get_template(f"{file}.jinja").module)


@cache
def _environment() -> Environment:
    """A Jinja environment that escapes every value, and has the filters of the Django templates."""
    django = Engine.get_default()
    folders = [Path(folder, "macros") for folder in django.dirs]
    environment = Environment(loader=FileSystemLoader(folders), autoescape=True)
    environment.filters |= {name: getattr(defaultfilters, name) for name in _BUILT_IN}
    for name in _LIBRARIES:
        environment.filters |= django.template_libraries[name].filters
    return environment
