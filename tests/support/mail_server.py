"""A real SMTP server on loopback, which keeps what it is sent."""

import socket
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


class MailServer:
    """`received` has each message. With a `login`, a user name and a password, it demands that."""

    def __init__(self, login=None):
        self.login = login
        self.received = []

    def __enter__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        self._smtp = Controller(
            self,
            "127.0.0.1",
            port,
            server_hostname="localhost",
            ready_timeout=30,
            authenticator=self._authenticate,
            auth_require_tls=False,
        )
        self._smtp.start()
        return self

    def __exit__(self, *exception):
        self._smtp.stop()

    def _authenticate(self, server, session, envelope, mechanism, given):
        is_right = (given.login.decode(), given.password.decode()) == self.login
        return AuthResult(success=is_right, handled=False)

    async def handle_DATA(self, server, session, envelope):
        if self.login and not session.authenticated:
            return "530 Sign in first"
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"
