"""A client may give up on a request that waits for the database."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psycopg
import pytest

CONNECTIONS = 4
LONGER_THAN_DAPHNE_WAITS = 7


@pytest.mark.slow
def test_requests_that_were_given_up_on_return_their_connections(cluster):
    web = cluster.spawn("web", HARNESS_DATABASE_CONNECTIONS=str(CONNECTIONS))
    cluster.post("/sessions", {"name": "notes"})
    path, feedback = "/sessions/notes/feedback", {"text": "Stop."}

    def give_up(_):
        headers = {"Authorization": f"Bearer {cluster.token}"}
        with pytest.raises(httpx2.ReadTimeout):
            httpx2.post(
                f"{web.url}/api/v1{path}",
                json=feedback,
                headers=headers,
                timeout=2,
                trust_env=False,
            )

    with psycopg.connect(cluster.env["HARNESS_DATABASE_URL"]) as frozen:
        frozen.execute("SELECT 1 FROM session WHERE name = 'notes' FOR UPDATE")
        with ThreadPoolExecutor(CONNECTIONS) as clients:
            list(clients.map(give_up, range(CONNECTIONS)))
        time.sleep(LONGER_THAN_DAPHNE_WAITS)

    assert cluster.post(path, feedback)["payload"] == feedback
