"""Asks a server which models it has, and how large a window it gives one. Neither costs a token."""

import json
import time
from contextlib import suppress
from typing import Any

import httpx2
import jmespath

from sessions_app.errors import ModelError
from sessions_app.llm.diagnosis import diagnose
from sessions_app.llm.spec import Connection
from sessions_app.llm.transport import client_options, explain_network, request_headers
from sessions_app.values import JsonObject

WAIT_SECONDS = 8
MAX_BYTES = 8_000_000
MAX_MODELS = 2000
# Of vLLM, llama.cpp, OpenRouter and Anthropic. What a model was trained for, which local servers
# also state, is often many times what they give it.
_LISTED_WINDOW = "max_model_len || meta.n_ctx || context_length || max_input_tokens"
_HOSTED_WINDOW = f"{_LISTED_WINDOW} || context_window || max_context_length"  # Groq and Mistral.


def offered_models(connection: Connection) -> list[str]:
    """Raises ModelError."""
    names = (row["id"] for row in _listing(connection) if "embed" not in row["id"].lower())
    return sorted(set(names))[:MAX_MODELS]


def stated_window(connection: Connection, *, is_hosted: bool) -> int | None:
    """Ask after a request to the model: Ollama knows the window only once it has loaded it."""
    model = connection.spec.model
    path = _HOSTED_WINDOW if is_hosted else _LISTED_WINDOW
    with suppress(ModelError):
        for row in _listing(connection):
            if row["id"] == model and (window := _window(path, row)):
                return window
    if is_hosted:
        return None
    root = connection.spec.url.removesuffix("/v1")
    with suppress(ModelError):
        for row in _rows(_get(connection, f"{root}/api/ps"), "models"):
            is_it = row.get("name") in (model, f"{model}:latest")
            if is_it and (window := _window("context_length", row)):
                return window
    with suppress(ModelError):
        for row in _rows(_get(connection, f"{root}/api/v0/models"), "data"):  # LM Studio.
            if row.get("id") == model and (window := _window("loaded_context_length", row)):
                return window
    with suppress(ModelError):
        properties = _get(connection, f"{root}/props", model=model)
        return _window("default_generation_settings.n_ctx", properties)
    return None


def _listing(connection: Connection) -> list[JsonObject]:
    answer = _get(connection, connection.spec.url_of(connection.spec.wire.models_path))
    rows = _rows(answer, "data")
    named = (row for row in rows if isinstance(row.get("id"), str) and row["id"].isprintable())
    # Gemini lists each as `models/NAME`. It takes the bare name too, by which prices are known.
    prefix = "models/" if connection.spec.served_by.name == "gemini" else ""
    return [row | {"id": row["id"].removeprefix(prefix)} for row in named]


def _rows(answer: Any, key: str) -> list[JsonObject]:
    rows = answer.get(key) if isinstance(answer, dict) else answer
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def _window(path: str, document: Any) -> int | None:
    found = jmespath.search(path, document)
    return found if isinstance(found, int) and 256 <= found < 2**31 else None


def _get(connection: Connection, url: str, **query: str) -> Any:
    headers = request_headers(connection)
    deadline, content = time.monotonic() + WAIT_SECONDS, bytearray()
    try:
        with (
            httpx2.Client(timeout=WAIT_SECONDS, **client_options(url)) as client,
            client.stream("GET", url, params=query or None, headers=headers) as response,
        ):
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_BYTES or time.monotonic() > deadline:
                    raise ModelError(f"The answer from {url} is too large, or too slow.")
    except httpx2.ReadTimeout:
        raise ModelError(f"{url} did not answer within {WAIT_SECONDS} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise explain_network(connection.spec, error) from None

    text = content.decode(errors="replace")
    if response.status_code == 404:
        advice = "" if "/v1/" in url else " base_url usually ends in /v1."
        raise ModelError(f"There is no list of models at {url}.{advice}")
    if not response.is_success:
        raise diagnose(connection, response.status_code, text, response.headers)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ModelError(f"The answer from {url} is not JSON. Check base_url.") from None
