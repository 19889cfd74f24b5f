"""People who use the pages, through Django's request handling."""

import html
import re

from django.test import Client

from sessions_app.live.viewer import catch_up
from sessions_app.log.tail_cache import TailCache
from sessions_app.models import User

HTMX = {"HX-Request": "true"}
_PIECE = re.compile(r'<(article|header) id="((?:event|run)-\d+)".*?</\1>', re.DOTALL)


def signed_in(role):
    client = Client()
    client.force_login(User.objects.get_or_create(username=role, role=role)[0])
    return client


def next_message(viewer, tail=None):
    """What the viewer's socket would be sent now."""
    message = catch_up([viewer], tail or TailCache(), regions=True)[viewer]
    if isinstance(message, Exception):
        raise message
    return message


def markup(response):
    assert response.status_code == 200, response.content
    return response.content.decode()


def words(source):
    """What a reader sees, with every fold open."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", source)).split())


def pieces(source):
    """The HTML of each row and run heading, by id and in order."""
    return {match[2]: match[0] for match in _PIECE.finditer(source)}
