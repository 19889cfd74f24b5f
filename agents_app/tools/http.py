"""Tools that are HTTP APIs."""

import codecs
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from agents_app.definition.tools import PLACEHOLDER, ToolDefinition, ToolSettings
from agents_app.tools.tool import Invocation, Outcome, Tool, pictured, timed_out, too_large
from sessions_app.errors import Invalid
from sessions_app.llm.transport import client_options
from sessions_app.log.payloads import Image
from sessions_app.masking import vault
from sessions_app.messages import ToolSpec
from sessions_app.values import JsonObject, dumps

if TYPE_CHECKING:
    import httpx2


def http_tool(definition: ToolDefinition) -> Tool:
    names = definition.placeholders
    implied: JsonObject = {"type": "object", "properties": {n: {"type": "string"} for n in names}}
    parameters = definition.parameters or (implied | {"required": names} if names else implied)
    return Tool(
        ToolSpec(name=definition.name, description=definition.description, parameters=parameters),
        definition.resolved_effect,
        partial(_request, definition),
        timeout=definition.timeout,
        select=definition.select,
        keep_keys=definition.keep_keys,
        server=f"the server {urlsplit(definition.url or '').netloc.rpartition('@')[2]}",
    )


def headers_for(reach: ToolSettings) -> dict[str, str]:
    headers = {"user-agent": "harness-console", "accept-encoding": "identity"}
    headers |= {name.lower(): value.strip() for name, value in reach.headers.items()}
    if reach.bearer_env:
        token = vault.from_environment(reach.bearer_env)
        if not (token.isascii() and token.isprintable()):
            raise Invalid(f"The token in {reach.bearer_env} is not one line of ASCII.")
        headers["authorization"] = f"Bearer {token}"
    return headers


def _request(definition: ToolDefinition, invocation: Invocation) -> Outcome:
    import httpx2

    url, body = _address_and_body(definition, invocation.arguments)
    headers = {} if body is None else {"content-type": "application/json"}
    if invocation.call:
        headers["idempotency-key"] = invocation.call.event_id
    deadline = time.monotonic() + definition.timeout
    # Redirects are not followed: they would take the credentials, or a write, somewhere else.
    # Nor are connections reused, since a stale one would leave a write's outcome unknown.
    timeout = httpx2.Timeout(definition.timeout, connect=definition.timeout / 2)
    try:
        with (
            _cutting_off_at(deadline) as trace,
            httpx2.Client(timeout=timeout, **client_options(url)) as client,
            client.stream(
                definition.method,
                url,
                content=body,
                headers=headers | headers_for(definition),
                extensions={"trace": trace},
            ) as response,
        ):
            return _read(response, definition, deadline)
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        return Outcome(f"Could not connect to {urlsplit(url).hostname}: {error}", is_error=True)
    except (httpx2.DecodingError, httpx2.TransportError) as error:
        if isinstance(error, httpx2.TimeoutException) or time.monotonic() >= deadline:
            return timed_out(definition.timeout)
        if isinstance(error, httpx2.TransportError):
            return Outcome(f"The connection broke: {error}", is_error=True, interrupted=True)
        return Outcome(f"The tool ran, but its answer cannot be unpacked: {error}", is_error=True)


@contextmanager
def _cutting_off_at(deadline: float) -> Iterator[Callable[[str, JsonObject], None]]:
    """Yield a `trace` for httpx that shuts the request's socket at the deadline.

    Its own timeouts start again with each byte, so a server could keep the thread for ever.
    """

    def shut(line: socket.socket) -> None:
        with suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)

    def trace(event: str, details: JsonObject) -> None:
        if event.endswith("connect_tcp.complete"):
            # A copy, since TLS takes over the original.
            line = stack.enter_context(details["return_value"].get_extra_info("socket").dup())
            timer = threading.Timer(deadline - time.monotonic(), shut, [line])
            timer.daemon = True
            timer.start()
            stack.callback(timer.cancel)

    with ExitStack() as stack:
        yield trace


def _read(response: "httpx2.Response", definition: ToolDefinition, deadline: float) -> Outcome:
    if "," in response.headers.get("content-encoding", ""):
        # One packet could then take hours to unpack, and yield nothing to count.
        return Outcome("The tool ran, but its answer is compressed more than once.", is_error=True)
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > definition.max_bytes:
            if response.is_success:
                return too_large(definition.max_bytes)
            del content[definition.max_bytes :]  # The start of an error page says enough.
            break
    if time.monotonic() >= deadline:
        return timed_out(definition.timeout)

    is_text = response.headers.get("content-type", "").startswith("text/")
    if response.is_success and not is_text and (image := Image.from_bytes(bytes(content))):
        return pictured(image)
    text = _text_of(bytes(content), response)
    status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
    if response.is_success:
        return Outcome(text or status)
    if response.is_redirect:
        text = f"Redirects are not followed. Location: {response.headers.get('location')}"
    # A gateway that lost the server behind it cannot say what that server went on to do.
    is_lost = response.status_code in (502, 504)
    return Outcome(f"{status}\n{text}".strip(), is_error=True, interrupted=is_lost)


def _text_of(content: bytes, response: "httpx2.Response") -> str:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else response.encoding or "utf-8", "replace")
    except (LookupError, UnicodeError):  # Python has codecs that are not for text, such as hex.
        text = content.decode("utf-8", "replace")
    kind = response.headers.get("content-type", "").partition(";")[0].strip()[:100]
    start = text[:2000]
    is_garbled = "\0" in start or start.count("\ufffd") > len(start) / 5
    if is_garbled and not kind.startswith("text/"):
        return f"[{kind or 'No content type'}: {len(content):,} bytes of binary data, not shown]"
    return text.removeprefix("\ufeff")


def _address_and_body(definition: ToolDefinition, arguments: JsonObject) -> tuple[str, str | None]:
    assert definition.url is not None
    template = definition.url.partition("#")[0]
    path_ends = len(template.partition("?")[0])
    url = PLACEHOLDER.sub(
        lambda found: _escaped(found[1], arguments, in_path=found.start() < path_ends), template
    )
    rest = {name: value for name, value in arguments.items() if name not in definition.placeholders}
    if definition.method != "GET":
        return url, dumps(rest) if rest or definition.method != "DELETE" else None

    if fixed := rest.keys() & dict(parse_qsl(urlsplit(url).query, keep_blank_values=True)).keys():
        raise Invalid(f"The argument {min(fixed)} is fixed by the tool, and cannot be given.")
    pairs = [
        (name, _as_text(item))
        for name, value in rest.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    separator = "&" if "?" in url else "?"
    return (url + separator + urlencode(pairs, quote_via=quote) if pairs else url), None


def _escaped(name: str, arguments: JsonObject, in_path: bool) -> str:
    if arguments.get(name) is None:
        raise Invalid(f"The argument {name} is missing.")
    text = _as_text(arguments[name])
    if in_path and text in ("", ".", ".."):
        raise Invalid(f"The argument {name} cannot be {text!r}: that would name another address.")
    return quote(text, safe="")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)
