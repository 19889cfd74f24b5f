import html
import re

import pytest

from tests.support.pages import HTMX, markup, signed_in


class Form:
    """The form on a page, which sends back what a browser would."""

    def __init__(self, client, path):
        self.client, self.path = client, path
        self.source = markup(client.get(path))
        form = re.search(r'<form class="stack".*</form>', self.source, re.DOTALL)[0]
        fields = {}
        for tag in re.findall(r"<input [^>]*>", form):
            value = re.search(r' value="([^"]*)"', tag)
            if "checkbox" not in tag or " checked" in tag:
                typed = "on" if "checkbox" in tag else value[1] if value else ""
                fields[re.search(r'name="(\w+)"', tag)[1]] = typed
        for name, text in re.findall(r'<textarea[^>]* name="(\w+)"[^>]*>\n?([^<]*)', form):
            fields[name] = text.replace("\n", "\r\n")
        for name, options in re.findall(r'<select[^>]* name="(\w+)">(.*?)</select>', form, re.S):
            found = re.findall(r"<option([^>]*)>([^<]*)", options)
            attributes, text = next((each for each in found if "selected" in each[0]), found[0])
            value = re.search(r'value="([^"]*)"', attributes)
            fields[name] = value[1] if value else text
        self.fields = {name: html.unescape(value) for name, value in fields.items()}

    def send(self, expect=200, **changes):
        """A field that is set to None is left out, like a box that is not ticked."""
        sent = {key: value for key, value in (self.fields | changes).items() if value is not None}
        answer = self.client.post(self.path, sent, headers=HTMX)
        assert answer.status_code == expect, answer.content
        return answer


@pytest.fixture
def admin(db):
    return signed_in("admin")


@pytest.fixture
def form(admin):
    return lambda path: Form(admin, path)
