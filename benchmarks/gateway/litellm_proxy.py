"""Starts LiteLLM's proxy, from the environment that `make bench` builds for it."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.live.installation import Installation, await_an_answer, free_port
from sessions_app.errors import Conflict

PROGRAM = Path(__file__).parents[1] / ".litellm/bin/litellm"
KEY = "sk-benchmark"
_OTHERWISE_FETCHED = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


@contextmanager
def litellm(model_url: str) -> Iterator[Installation]:
    """Run one process of it, with no database or callbacks, and nothing to reach but the model."""
    if not PROGRAM.exists():
        raise Conflict("LiteLLM is not installed. Run this through `make bench`.")
    served = {
        "openai": ("openai/gpt-4o", f"{model_url}/v1"),
        "responses": ("openai/gpt-4o", f"{model_url}/v1"),
        "anthropic": ("anthropic/claude-sonnet-4-5", model_url),
    }
    models = [
        {"model_name": name, "litellm_params": {"model": model, "api_base": url, "api_key": KEY}}
        for name, (model, url) in served.items()
    ]
    config = {
        "model_list": models,
        "general_settings": {"master_key": KEY},
        "litellm_settings": {"telemetry": False},
    }
    with TemporaryDirectory(prefix="harness-bench-") as home:
        Path(home, "config.yaml").write_text(json.dumps(config))
        environment = {"HOME": home, **{f"LITELLM_LOCAL_{n}": "True" for n in _OTHERWISE_FETCHED}}
        options = f"--config config.yaml --host 127.0.0.1 --port {(port := free_port())}"
        with subprocess.Popen(
            [PROGRAM, *options.split()],
            cwd=home,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                await_an_answer(proxy := Installation(port, [process]), "/health/liveliness")
                yield proxy
            finally:
                process.kill()
