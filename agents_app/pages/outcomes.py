"""Tells a person, on the page that a form leads to, whether it changed anything."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib import messages
from django.http import HttpRequest

from agents_app.models import Agent
from agents_app.setup.versions import latest_version


@contextmanager
def reporting_the_version(request: HttpRequest, agent: Agent) -> Iterator[None]:
    """Tell the next page which version the block saved, or that it changed nothing."""
    before = agent.definition
    yield
    if agent.definition == before:
        messages.success(request, f"Nothing was changed: {agent.name} was like this already.")
    else:
        messages.success(request, f"Saved as version {latest_version(agent).number}.")
