"""A real OpenID provider on loopback."""

from contextlib import contextmanager
from unittest.mock import patch

import httpx2
from oidc_provider_mock import run_server_in_thread


class Provider:
    def __init__(self, port):
        self.url = f"http://localhost:{port}"
        self.http = httpx2.Client(base_url=self.url, trust_env=False, verify=False)

    def register(self, callback):
        """Register a client, and return what the console's settings need of it."""
        body = {"redirect_uris": [callback], "token_endpoint_auth_method": "client_secret_post"}
        client = self.http.post("/oauth2/clients", json=body).json()
        return {"issuer": self.url} | {key: client[key] for key in ("client_id", "client_secret")}

    def knows(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()

    def answer(self, authorization_url, **form):
        """Fill in its page, and return where it sends the browser."""
        return self.http.post(authorization_url, data=form).headers["location"]


@contextmanager
def serving_openid():
    with (
        patch.dict("os.environ", AUTHLIB_INSECURE_TRANSPORT="1"),
        run_server_in_thread(require_client_registration=True) as server,
    ):
        yield Provider(server.server_port)
