"""The servers that people most often connect, and what each needs."""

from dataclasses import dataclass, field
from typing import Any

from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.providers import PROVIDERS
from sessions_app.llm.spec import ModelSpec
from sessions_app.values import JsonObject


@dataclass(frozen=True)
class Preset:
    key: str
    title: str
    base_url: str
    summary: str
    hint: str = ""
    protocol: str = "openai"
    is_hosted: bool = False
    """It needs a key, charges by the token, and refuses a long prompt rather than cut it."""
    more_room: str = "Give the model a longer context on its server."
    tool_advice: str = "Choose a model that was trained to call tools."
    example_url: str = "http://HOST:8000/v1"
    keys: JsonObject = field(default_factory=dict)
    """Other keys that a new model's form starts with."""

    @property
    def table(self) -> JsonObject:
        """The start of a model's table. It names the provider, so that any address will do."""
        provider = {"provider": self.key} if self.key in PROVIDERS else {}
        return {"protocol": self.protocol, "base_url": self.base_url} | provider | self.keys


def _hosted(key: str, title: str, base_url: str, **fields: Any) -> Preset:
    return Preset(key, title, base_url, "With an API key", is_hosted=True, **fields)


OLLAMA = Preset(
    "ollama",
    "Ollama",
    "http://127.0.0.1:11434/v1",
    "On your machine",
    hint="Ollama must be running, with a model that can call tools: `ollama pull qwen3`.",
    more_room="Raise the context length in Ollama's settings, or start it with "
    "`OLLAMA_CONTEXT_LENGTH=32768 ollama serve`, and test again.",
    tool_advice="Choose a model that Ollama lists with tools, such as `qwen3`.",
    keys={"extra_body": {"temperature": 0.7}},  # Sent none, it uses 1.0 and not the model's own.
)
OTHER = Preset("other", "Another server", "", "Any compatible API")
_ALL = (
    OLLAMA,
    Preset(
        "lm-studio",
        "LM Studio",
        "http://127.0.0.1:1234/v1",
        "On your machine",
        hint="Start its server, in the Developer tab or with `lms server start`.",
        more_room="Load the model in LM Studio with a larger context length, and test again.",
        tool_advice="Choose a model that LM Studio marks as trained for tool use.",
    ),
    Preset(
        "llama-cpp",
        "llama.cpp",
        "http://127.0.0.1:8080/v1",
        "On your machine",
        hint="Start `llama-server` with `--jinja`, which tool calls need.",
        more_room="Start `llama-server` with `-c 32768`, and test again.",
        tool_advice="Start `llama-server` with `--jinja`, and a model trained to call tools.",
    ),
    Preset(
        "vllm",
        "vLLM",
        "",  # Its usual port is the console's too.
        "On your server",
        hint="Start it with `--enable-auto-tool-choice` and a `--tool-call-parser`.",
        more_room="Start vLLM with a larger `--max-model-len`, and test again.",
        tool_advice="Start vLLM with `--enable-auto-tool-choice` and this model's "
        "`--tool-call-parser`.",
    ),
    _hosted("openai", "OpenAI", PROTOCOLS["responses"].provider_url, protocol="responses"),
    _hosted("anthropic", "Anthropic", PROTOCOLS["anthropic"].provider_url, protocol="anthropic"),
    _hosted("gemini", "Gemini", "https://generativelanguage.googleapis.com/v1beta/openai"),
    _hosted(
        "azure",
        "Azure OpenAI",
        "",
        protocol="responses",
        hint="Paste the endpoint or target URI from Azure's portal. As the model, type the name "
        "of your deployment.",
        example_url="https://RESOURCE.openai.azure.com",
    ),
    _hosted("mistral", "Mistral", "https://api.mistral.ai/v1"),
    _hosted("groq", "Groq", "https://api.groq.com/openai/v1"),
    _hosted("openrouter", "OpenRouter", "https://openrouter.ai/api/v1"),
    _hosted("deepseek", "DeepSeek", "https://api.deepseek.com"),
    OTHER,
)
PRESETS = {preset.key: preset for preset in _ALL}


def preset_at(spec: ModelSpec) -> Preset:
    """Guess a model's preset from its provider or its address."""
    at_its_address = (preset for preset in _ALL if preset.base_url == spec.url)
    return PRESETS.get(spec.served_by.name) or next(at_its_address, OTHER)
