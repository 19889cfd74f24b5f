"""Every route of the console, as its URL configuration has them."""

import re

from django.urls import get_resolver


def routes(patterns=None, prefix="/"):
    """Each as `/sessions/<name>/say`."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + re.sub(r"<\w+:", "<", str(pattern.pattern))
        if hasattr(pattern, "url_patterns"):
            yield from routes(pattern.url_patterns, route)
        else:
            yield route


def filled(route, **values):
    """An address on the route. A part that is not given is 1."""
    return re.sub(r"<(\w+)>", lambda part: str(values.get(part[1], 1)), route)
