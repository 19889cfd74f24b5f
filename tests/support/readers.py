"""Clients that ask a running console for something and then read nothing, and what they cost it."""

import socket
from http.client import HTTPResponse
from pathlib import Path


def ask(console, path, *headers, body=b""):
    """Send a request on a connection with little room, and return that, unread."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32_768)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", console.port))
    head = [
        f"{'POST' if body else 'GET'} {path} HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {console.token}",
        f"Content-Length: {len(body)}",
        *headers,
    ]
    connection.sendall("\r\n".join([*head, "", ""]).encode() + body)
    return connection


def answer_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response


def status_of(console, name):
    """A figure of the console's process, such as `Threads`, or `VmRSS` in kB. Only on Linux."""
    lines = Path(f"/proc/{console.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))
