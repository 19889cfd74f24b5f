"""The console behind a real nginx with HTTPS, configured by the text in docs/https.md."""

import json
import re
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.agents import agent_file
from tests.support.console import eventually
from tests.support.model_server import say

PAGE = Path(__file__).parents[2] / "docs" / "https.md"
NAME = "console.example.com"
"""It is never looked up: it is only sent, to loopback, as the host."""
CLIENT = "127.0.0.2"


def free_ports():
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        return one.getsockname()[1], two.getsockname()[1]


def is_open(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def configuration(folder, outer, inner):
    [documented] = re.findall(r"```nginx\n(.*?)```", PAGE.read_text(), re.DOTALL)
    site = documented.replace("listen 443", f"listen 127.0.0.1:{outer}")
    site = site.replace(":8000", f":{inner}").replace("/etc/ssl/harness", str(folder))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    return (
        f"daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr; events {{}}"
        f"http {{ access_log {folder}/access.log; {folders} {site} }}"
    )


@pytest.fixture
def nginx(needs, console, tmp_path):
    """The port of an nginx that stands before `console`."""
    program = needs(shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), "nginx")
    needs(shutil.which("openssl") and sys.platform == "linux", "openssl, on Linux")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    certify += f" -subj /CN={NAME} -keyout key.pem -out certificate.pem"
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)
    outer, inner = free_ports()
    (tmp_path / "nginx.conf").write_text(configuration(tmp_path, outer, inner))
    console.env["HARNESS_PUBLIC_URL"] = f"https://{NAME}:{outer}"
    console.port = inner
    console.start()
    console.url = f"http://127.0.0.1:{inner}"  # Not the link's port, which is nginx's.

    with subprocess.Popen([program, "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as process:
        try:
            eventually(lambda: process.poll() is not None or is_open(outer))
            yield outer
        finally:
            process.kill()


def read_until(connection, wanted):
    received = b""
    while wanted not in received:
        received += (more := connection.recv(65_536))
        assert more, received
    return received


@pytest.mark.slow
def test_everything_works_through_the_documented_proxy(console, nginx, model, tmp_path):
    host = f"{NAME}:{nginx}"
    tls = ssl.create_default_context(cafile=tmp_path / "certificate.pem")
    tls.check_hostname = False
    web = httpx2.Client(
        base_url=f"https://127.0.0.1:{nginx}",
        transport=httpx2.HTTPTransport(verify=tls, local_address=CLIENT),
        headers={"host": host, "origin": f"https://{host}", "x-forwarded-for": "192.0.2.66"},
        trust_env=False,
        timeout=60,
    )
    token = {"authorization": f"Bearer {console.token}"}
    console.apply(agent_file(model, "external = true"))
    console.post("/sessions", {"name": "notes"})
    assert "no issues" in console.run("check", "--deploy", "--fail-level", "WARNING").stdout

    # Signing in, and the pages.
    assert console.link.startswith(f"https://{host}/")
    assert "Secure" in web.get(urlsplit(console.link).path).headers["set-cookie"]
    page = web.get("/sessions/notes/")
    assert page.status_code == 200
    assert "strict-transport-security" in page.headers
    assert web.get("/static/console.css").status_code == 200
    [entry] = console.get("/audit", action="sign_in")["events"]
    assert entry["payload"]["subject"] == CLIENT
    plain = httpx2.get(f"{console.url}/export/", trust_env=False)
    assert plain.headers["location"] == f"https://{host}/export/"

    # A form's post arrives over the socket, and over the API's stream, while both stay open.
    handshake = [
        "GET /sessions/notes/live?after=0 HTTP/1.1",
        *(f"Host: {host}", f"Origin: https://{host}", "Upgrade: websocket", "Connection: Upgrade"),
        *("Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {'A' * 22}=="),
        f"Cookie: harness_session={web.cookies['harness_session']}\r\n\r\n",
    ]
    csrf = {"csrfmiddlewaretoken": web.cookies["harness_csrf"]}
    with (
        tls.wrap_socket(socket.create_connection(("127.0.0.1", nginx), timeout=30)) as live,
        web.stream("GET", "/api/v1/sessions/notes/stream", headers=token) as stream,
    ):
        live.sendall("\r\n".join(handshake).encode())
        assert read_until(live, b"\r\n\r\n").startswith(b"HTTP/1.1 101")
        web.post("/sessions/notes/say", data=csrf | {"text": "Through the proxy"})
        read_until(live, b"Through the proxy")
        assert any("Through the proxy" in line for line in stream.iter_lines())

    # The model does not go on until the client has its first words.
    heard, in_time = threading.Event(), []
    answer = say("First words. " + "More. " * 20)
    model.script(answer.pausing(lambda sent: sent == 3 and in_time.append(heard.wait(30))))
    asked = {"model": "any", "messages": [{"role": "user", "content": "Hello"}]}
    path = "/gateway/fleet/v1/chat/completions"
    with web.stream("POST", path, json=asked | {"stream": True}, headers=token) as reply:
        for line in reply.iter_lines():
            if "First words" in line:
                heard.set()
    assert in_time == [True]

    # An upload above the limit of other requests goes in, and one above its own is explained.
    large = {"file": ("large.jsonl", json.dumps(asked).encode() + b" " * 35_000_000)}
    report = web.post("/import/", data=csrf, files=large).text
    imported = console.get("/sessions")["sessions"][-1]["name"]
    assert imported.startswith("chat-")
    assert imported in report
    refused = web.post("/api/v1/sessions", content=b" " * 35_000_000, headers=token)
    assert "at most" in refused.json()["detail"]

    web.close()
    assert "/sign-in/" not in (tmp_path / "access.log").read_text()
    assert "Traceback" not in console.errors
