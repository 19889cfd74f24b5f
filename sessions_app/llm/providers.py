"""The providers that need something of their own, and how an address reveals each."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlsplit, urlunsplit


@dataclass(frozen=True)
class Provider:
    name: str = ""
    """As `provider` is written in an agent file. Empty for any other server."""
    hosts: tuple[str, ...] = ()
    """How the host of its `base_url` ends, or the port that it usually has."""
    takes_completion_tokens: bool = False
    """It wants `max_completion_tokens` in place of `max_tokens`."""
    needs_alternation: bool = False
    needs_all_reasoning: bool = False
    needs_signed_calls: bool = False
    needs_cache_control: bool = False
    """It caches Claude's prompts only when asked to, in every protocol."""
    refuses_stream_options: bool = False
    drops_schema_refs: bool = False
    states_cost: bool = False


_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
AZURE = Provider("azure", _AZURE_HOSTS, takes_completion_tokens=True)
OTHER = Provider()
_ALL = (
    Provider("openai", ("api.openai.com",), takes_completion_tokens=True),
    AZURE,
    Provider("anthropic", ("api.anthropic.com",)),
    Provider("gemini", ("generativelanguage.googleapis.com",), needs_signed_calls=True),
    Provider("mistral", (".mistral.ai",), needs_alternation=True, refuses_stream_options=True),
    Provider("groq", ("api.groq.com",)),
    Provider("openrouter", ("openrouter.ai",), needs_cache_control=True, states_cost=True),
    Provider("deepseek", ("api.deepseek.com",), needs_all_reasoning=True),
    Provider("ollama", (":11434",), drops_schema_refs=True),
)
PROVIDERS = {provider.name: provider for provider in _ALL}


def provider_at(url: str) -> Provider:
    parts = urlsplit(url)
    if parts.query:  # The only one that an address may have is Azure's `api-version`.
        return AZURE
    server = parts.netloc.lower().removesuffix(":443")
    return next((each for each in _ALL if server.endswith(each.hosts)), OTHER)


def azure_root(url: str, protocol: str, deployment: str, *, is_versioned: bool) -> str:
    """Complete an address from Azure's portal, which shows endpoints and target URIs.

    With an `api-version`, Chat Completions are under the deployment, and Responses are not.
    """
    parts = urlsplit(url)
    path = parts.path or ("/openai" if is_versioned else "/openai/v1")
    if protocol == "responses":
        path = re.sub(r"/deployments/[^/]+$", "", path)
    elif path == "/openai":
        path += f"/deployments/{quote(deployment, safe='')}"
    return urlunsplit(parts._replace(path=path))
