"""What to paste into each kind of client, to connect it to one agent."""

import json
import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from agents_app.setup.clients.endpoint import TOKEN_HEADER, Endpoint, Family
from agents_app.setup.clients.launch import PROGRAMS


@dataclass(frozen=True)
class Snippet:
    key: str
    title: str
    language: str
    code: str
    hint: str


@dataclass(frozen=True)
class _Library:
    """In `code`, ACCESS stands for the arguments of a provider's client, and MODEL for a name."""

    key: str
    title: str
    family: Family
    package: str
    code: str
    chat_model: str = ""
    """The class to use in place of `OpenAIResponsesModel`, on a server without Responses."""


_LIBRARIES = (
    _Library(
        "openai",
        "openai",
        "openai",
        "openai",
        """from openai import OpenAI

client = OpenAI(ACCESS)
reply = client.chat.completions.create(
    model=MODEL, messages=[{"role": "user", "content": "Hello"}]
)
print(reply.choices[0].message.content)""",
    ),
    _Library(
        "anthropic",
        "anthropic",
        "anthropic",
        "anthropic",
        """from anthropic import Anthropic

client = Anthropic(ACCESS)
reply = client.messages.create(
    model=MODEL, max_tokens=4096, messages=[{"role": "user", "content": "Hello"}]
)
print(reply.content[-1].text)""",
    ),
    _Library(
        "agents",
        "OpenAI Agents SDK",
        "openai",
        "openai-agents",
        """from agents import Agent, OpenAIResponsesModel, Runner, set_tracing_disabled
from openai import AsyncOpenAI

client = AsyncOpenAI(ACCESS)
model = OpenAIResponsesModel(MODEL, client)
set_tracing_disabled(True)  # Traces would go straight to OpenAI.
print(Runner.run_sync(Agent(name="Assistant", model=model), "Hello").final_output)""",
        "OpenAIChatCompletionsModel",
    ),
    _Library(
        "pydantic-ai",
        "Pydantic AI",
        "openai",
        "'pydantic-ai-slim[openai]'",
        """from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

client = AsyncOpenAI(ACCESS)
model = OpenAIResponsesModel(MODEL, provider=OpenAIProvider(openai_client=client))
print(Agent(model).run_sync("Hello").output)""",
        "OpenAIChatModel",
    ),
    _Library(
        "pydantic-ai",
        "Pydantic AI",
        "anthropic",
        "'pydantic-ai-slim[anthropic]'",
        """from anthropic import AsyncAnthropic
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

client = AsyncAnthropic(ACCESS)
model = AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=client))
print(Agent(model).run_sync("Hello").output)""",
    ),
    _Library(
        "langchain",
        "LangChain and LangGraph",
        "openai",
        "langchain-openai",
        """from langchain_openai import ChatOpenAI

model = ChatOpenAI(ACCESS    model=MODEL,
)
print(model.invoke("Hello").text)""",
    ),
    _Library(
        "langchain",
        "LangChain and LangGraph",
        "anthropic",
        "langchain-anthropic",
        """from langchain_anthropic import ChatAnthropic

model = ChatAnthropic(ACCESS    model=MODEL,
)
print(model.invoke("Hello").text)""",
    ),
)


def wrap_snippet(endpoint: Endpoint) -> Snippet:
    program = "claude" if next(iter(endpoint.models)) == "anthropic" else "codex"
    # The terminal that it is pasted into may have neither this environment's PATH nor its home.
    script = Path(sys.executable).with_name("harness")
    harness = str(script) if script.exists() else "harness"
    command = shlex.join([harness, "wrap", endpoint.agent, "--", program])
    if os.environ.get("HARNESS_HOME"):
        command = f"HARNESS_HOME={shlex.quote(str(settings.HARNESS_HOME))} {command}"
    return Snippet(
        "wrap",
        "harness wrap",
        "sh",
        command,
        f"On the console's machine, with no token to keep. Any command can replace `{program}`.",
    )


def snippets_for(endpoint: Endpoint, token: str) -> list[Snippet]:
    """One for each client whose protocol the agent's models speak."""
    found = {"wrap": wrap_snippet(endpoint)}
    for name, program in PROGRAMS.items():
        if program.family in endpoint.models:
            pointing = program.point(endpoint, token, {})
            lines = [f"{key}={shlex.quote(value)}" for key, value in pointing.variables.items()]
            command = shlex.join([name, *pointing.options]).replace(" -c ", " \\\n  -c ")
            hint = "In a terminal, on any machine that reaches the console."
            found[name] = Snippet(name, program.title, "sh", " \\\n".join([*lines, command]), hint)
    for library in _LIBRARIES:
        if library.family in endpoint.models:
            found.setdefault(library.key, _in_python(library, endpoint, token))
    return [*found.values(), _for_traces(endpoint, token)]


def _for_traces(endpoint: Endpoint, token: str) -> Snippet:
    variables = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": endpoint.traces_url,
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": f"Authorization=Bearer%20{token}",
        "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
        "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
    }
    code = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    hint = (
        "For a program that is instrumented with the GenAI conventions or OpenInference. "
        "Its sessions can be watched and reviewed, but not steered."
    )
    return Snippet("opentelemetry", "OpenTelemetry", "sh", code, hint)


def _in_python(library: _Library, endpoint: Endpoint, token: str) -> Snippet:
    url = endpoint.url if library.family == "anthropic" else f"{endpoint.url}/v1"
    hint = f"Python, after `pip install {library.package}`."
    credential = f'api_key="{token}"'
    if endpoint.client_key:
        credential = f'default_headers={{"{TOKEN_HEADER}": "{token}"}}'
        hint += f" Your own key comes from `{library.family.upper()}_API_KEY`."
    values = {
        "ACCESS": f'\n    base_url="{url}",\n    {credential},\n',
        "MODEL": json.dumps(endpoint.models[library.family], ensure_ascii=False),
    }
    if not endpoint.has_responses:
        values["OpenAIResponsesModel"] = library.chat_model
    code = re.sub("|".join(values), lambda found: values[found[0]], library.code)
    return Snippet(library.key, library.title, "python", code, hint)
