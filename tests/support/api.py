"""A client for the API that goes through Django's whole request handling, in this process."""

import itertools
import json

from django.test import Client

from sessions_app.access.tokens import create_token
from sessions_app.models import Role

_numbers = itertools.count(1)


class Api:
    def __init__(self, token):
        self.client = Client(headers={"authorization": f"Bearer {token}"})

    @classmethod
    def with_role(cls, role, agent=""):
        return cls(create_token(f"{role}-{next(_numbers)}", Role(role), agent))

    def get(self, path, expect=200, **query):
        return self._checked(self.client.get(f"/api/v1{path}", query), expect)

    def post(self, path, body=None, expect=200, headers=None):
        return self.send("POST", path, body, expect, headers)

    def send(self, method, path, body=None, expect=200, headers=None):
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
        response = self.client.generic(
            method, f"/api/v1{path}", content, "application/json", headers=headers
        )
        return self._checked(response, expect)

    def _checked(self, response, expect):
        assert response.status_code == expect, response.content
        return None if expect == 204 else response.json()
