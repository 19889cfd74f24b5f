"""The servers that people most often connect, and what each needs."""

from dataclasses import dataclass

from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.spec import ModelSpec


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


OLLAMA = Preset(
    "ollama",
    "Ollama",
    "http://127.0.0.1:11434/v1",
    "On your machine",
    hint="Ollama must be running, with a model that can call tools: `ollama pull qwen3`.",
    more_room="Raise the context length in Ollama's settings, or start it with "
    "`OLLAMA_CONTEXT_LENGTH=32768 ollama serve`, and test again.",
    tool_advice="Choose a model that Ollama lists with tools, such as `qwen3`.",
)
OTHER = Preset("other", "Another server", "", "Any compatible API")
_ALL = (
    OLLAMA,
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
    Preset("openai", "OpenAI", PROTOCOLS["openai"].provider_url, "With an API key", is_hosted=True),
    Preset(
        "anthropic",
        "Anthropic",
        PROTOCOLS["anthropic"].provider_url,
        "With an API key",
        protocol="anthropic",
        is_hosted=True,
    ),
    Preset(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "With an API key",
        is_hosted=True,
    ),
    Preset("deepseek", "DeepSeek", "https://api.deepseek.com", "With an API key", is_hosted=True),
    OTHER,
)
PRESETS = {preset.key: preset for preset in _ALL}


def preset_at(spec: ModelSpec) -> Preset:
    """For a model whose preset is not known, judged by its address."""
    if ":11434/" in f"{spec.url}/":
        return OLLAMA
    hosted = (preset for preset in _ALL if preset.is_hosted)
    return next((p for p in hosted if p.base_url.split("/")[2] == spec.host), OTHER)
