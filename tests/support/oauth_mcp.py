"""The MCP SDK's own server behind its own OAuth endpoints. It consents to whatever it is asked."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from tests.support.console import eventually


class Consenting:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        asked = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = provider.AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 600, client_id=client.client_id, **asked
        )
        back = str(params.redirect_uri)
        return provider.construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issued(client)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issued(client)

    async def load_access_token(self, token):
        return self.access.get(token)

    def _issued(self, client):
        access, refresh, own = secrets.token_hex(), secrets.token_hex(), client.client_id
        self.access[access] = provider.AccessToken(token=access, client_id=own, scopes=[])
        self.refresh[refresh] = provider.RefreshToken(token=refresh, client_id=own, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


@contextmanager
def guarded_server():
    """Yield its provider, whose `url` is the MCP endpoint."""
    listener, consenting = socket.create_server(("127.0.0.1", 0)), Consenting()
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    consenting.url = f"{origin}/mcp"
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=consenting.url,
        validate_token_resource=False,
        client_registration_options=ClientRegistrationOptions(enabled=True),
    )
    tickets = MCPServer("t", log_level="CRITICAL", auth=settings, auth_server_provider=consenting)

    @tickets.tool()
    def count() -> str:
        """Count the open tickets."""
        return f"Seven are open for {list(consenting.access)[-1]}."

    @tickets.tool()
    def close_all() -> str:
        """Close every ticket."""
        return "Closed."

    app = tickets.streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.1))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    eventually(lambda: server.started)
    yield consenting
    server.should_exit = True
    thread.join()
