"""Whose memory an agent's token reaches by naming a `user`."""

import pytest

from sessions_app.access.tokens import create_token
from sessions_app.models import Role, Session
from tests.support.agents import make_agent
from tests.support.api import Api


@pytest.fixture
def acme(db):
    return Api(create_token("acme", Role.AGENT, "fleet", scopes=["user:acme-*"]))


def test_without_memory_a_user_is_only_a_label(acme, model):
    make_agent(model, "memory = false")
    acme.post("/sessions", {"name": "chat", "user": "u1"})
    acme.get("/memories/search", expect=403, q="x", scope="user:u1")


def test_with_memory_the_token_must_name_the_users_scope(acme, model):
    make_agent(model)
    assert "--scope" in acme.post("/sessions", {"name": "a", "user": "u1"}, expect=403)["detail"]
    assert not Session.objects.filter(user="u1").exists()

    acme.post("/sessions", {"name": "b", "user": "acme-7"})
    acme.get("/memories/search", q="x", scope="user:acme-7")
