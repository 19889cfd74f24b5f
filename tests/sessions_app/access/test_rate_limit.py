"""The rate limit, of the API and the pages."""

from types import SimpleNamespace

import pytest
from django.core.cache import cache
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sessions_app.access import rate_limit
from sessions_app.models import Session
from tests.support.api import Api
from tests.support.pages import signed_in


@pytest.fixture(autouse=True)
def clock(db, settings, monkeypatch):
    """Two requests a minute, and it is 15 seconds into one."""
    cache.clear()
    settings.HARNESS_RATE_LIMIT = 2
    clock = SimpleNamespace(time=lambda: 75)
    monkeypatch.setattr(rate_limit, "time", clock)
    return clock


def test_a_token_past_its_rate_writes_nothing_until_the_next_minute(api, clock):
    with CaptureQueriesContext(connection) as queries:
        api.get("/status")
        api.get("/status")
        refused = api.client.post(
            "/api/v1/sessions", {"name": "a"}, "application/json", headers={"idempotency-key": "k"}
        )

    assert (refused.status_code, refused["Retry-After"]) == (429, "45")
    assert refused.json()["code"] == "rate_limited"
    assert all(query["sql"].startswith("SELECT") for query in queries)
    Api.with_role("viewer").get("/status")

    clock.time = lambda: 120
    api.post("/sessions", {"name": "a"}, headers={"idempotency-key": "k"})
    assert Session.objects.filter(name="a").exists()


def test_a_user_has_a_rate_too_unless_it_is_turned_off(settings):
    viewer = signed_in("viewer")
    answers = [viewer.get("/") for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert answers[-1]["Retry-After"] == "45"

    settings.HARNESS_RATE_LIMIT = 0
    assert viewer.get("/").status_code == 200
