"""Tests what an agent needs of a model: that it answers, calls tools, and has room."""

import random
import time
from dataclasses import dataclass, field, replace
from typing import Literal

from agents_app.setup.model_list import stated_window
from agents_app.setup.presets import OLLAMA, Preset
from agents_app.setup.trial_log import TrialLog
from sessions_app.errors import ModelError
from sessions_app.llm.client import complete
from sessions_app.llm.errors import ContextOverflow
from sessions_app.llm.spec import Connection
from sessions_app.log.audit import audit
from sessions_app.log.payloads import Feedback, Instructions, UserMsg
from sessions_app.log.token_count import clip
from sessions_app.masking.mask import mask_text
from sessions_app.messages import Message, Reply, Request, ToolSpec

MAX_SECONDS = 90
"""For all its requests together. A local server may spend most of it loading the model."""
REPLY_TOKENS = 1500
"""For the probe of the window. The other requests have the limit that a step would have."""
ROOMY_WINDOW = 16_000
PROBE_WORDS = 6000
"""More than the 2,048 or 4,096 tokens at which local servers cut by default."""

_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TOOL = ToolSpec(name="get_weather", description="The weather in a city now.", parameters=_CITY)
_QUESTION = UserMsg(text="What is the weather in Oslo now? Use the tool.")
_FEEDBACK = Feedback(text="Now say what the weather is.")
"""An operator can write after a tool's result, which some chat templates refuse."""
_FILLER = ("red", "blue", "green", "cat", "dog", "tree", "house", "water")


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["passed", "warning", "failed"]
    text: str


@dataclass
class CheckupReport:
    findings: list[Finding] = field(default_factory=list)
    context_window: int | None = None
    """What the model's `context_window` should be, if the test found out."""
    tokens: int = 0
    cost: float = 0


def check_model(connection: Connection, preset: Preset, *, actor: str) -> CheckupReport:
    audit(actor, "settings.model_tested", connection.name, server=connection.spec.host)
    return Checkup(connection, preset).run()


class Checkup:
    def __init__(self, connection: Connection, preset: Preset) -> None:
        self.connection = connection
        self.preset = preset
        self.report = CheckupReport()
        self.deadline = time.monotonic() + MAX_SECONDS
        self.log = TrialLog(
            Instructions(text="Be brief.", tools=(_TOOL,), model=connection.profile)
        )

    def run(self) -> CheckupReport:
        self.log.add(_QUESTION)
        try:
            reply = self._ask(self.log.request())
        except ModelError as error:
            self._note_refusal(error)
            return self.report
        self._note("Connection", "passed", f"It answered in {reply.latency_ms / 1000:.1f} s.")
        self._check_tool_calling(reply)
        self._check_window()
        self._check_temperature()
        return self.report

    def _note_refusal(self, error: ModelError) -> None:
        said = self._words_of(error)
        if time.monotonic() >= self.deadline:
            said = (
                f"No answer came within {MAX_SECONDS} s. A local server may still be loading the "
                "model, so test again. If it stays this slow, choose a smaller model."
            )
        if "tool" in said.partition("The server answered")[2].lower():
            advice = "" if ". Set " in said else self.preset.tool_advice
            self._note("Tool calling", "failed", f"{said} {advice}".strip())
        else:
            self._note("Connection", "failed", said)

    def _check_tool_calling(self, reply: Reply) -> None:
        proposed = reply.calls[0] if reply.calls else None
        if reply.finish == "refusal":
            self._note("Tool calling", "failed", "The provider refused or filtered the reply.")
        elif proposed is None and reply.finish == "length":
            problem = "It reached its limit on tokens first. Raise max_output_tokens."
            self._note("Tool calling", "warning", problem)
        elif proposed is None:
            said = clip(" ".join(reply.text.split()), 160, " … ")
            problem = f"It was asked to call a tool, and wrote “{said}” instead."
            self._note("Tool calling", "failed", f"{problem} {self.preset.tool_advice}")
        elif proposed.problem or proposed.name != _TOOL.name or "city" not in proposed.arguments:
            written = clip(f"{proposed.name}({proposed.raw_arguments})", 160, " … ")
            problem = f"Its call does not fit the tool: “{written}”."
            self._note("Tool calling", "failed", f"{problem} {self.preset.tool_advice}")
        else:
            self._check_tool_result(reply)

    def _check_tool_result(self, reply: Reply) -> None:
        self.log.add_turn(reply, "Sleet, 17 degrees.")
        self.log.add(_FEEDBACK)
        try:
            answer = self._ask(self.log.request()).text.lower()
        except ModelError as error:
            problem = f"It called the tool, but sending the result failed. {self._words_of(error)}"
            self._note("Tool calling", "failed", problem)
            return
        if "17" in answer or "sleet" in answer:
            self._note("Tool calling", "passed", "It called a tool, and used the result.")
        else:
            problem = "It called the tool, but its answer did not use the result."
            self._note("Tool calling", "warning", f"{problem} A larger model may do better.")

    def _check_temperature(self) -> None:
        if self.preset is OLLAMA and "temperature" not in self.connection.spec.extra_body:
            problem = "Ollama samples at 1.0 when it is sent no temperature, whatever the model's."
            advice = "Set `extra_body = { temperature = 0.7 }`, or what the model's makers advise."
            self._note("Temperature", "warning", f"{problem} {advice}")

    def _check_window(self) -> None:
        if window := stated_window(self.connection, is_hosted=self.preset.is_hosted):
            self._note_window(window, f"The server gives it {window:,} tokens.")
        elif self.preset.is_hosted:
            unsaid = "The server does not say. If it refuses a request, the agent summarises."
            self._note("Context window", "passed", unsaid)
        else:
            self._probe_window()

    def _probe_window(self) -> None:
        """Send a long prompt, to see whether the server cuts it.

        Each word is a token at least, so a lower count means that the prompt was cut.
        """
        filler = " ".join(random.choices(_FILLER, k=PROBE_WORDS))  # Random, to miss any cache.
        limit = min(self.connection.spec.reply_tokens, REPLY_TOKENS)
        profile = self.connection.profile.model_copy(update={"max_output_tokens": limit})
        prompt = Message("user", f"{filler}\n\nReply with OK.")
        try:
            usage = self._ask(Request(profile, "Be brief.", (prompt,))).usage
        except ModelError as error:
            if isinstance(error, ContextOverflow) and error.window:
                self._note_window(error.window, f"The server takes {error.window:,} tokens.")
            else:
                self._note_unknown_window(f"A long prompt failed. {self._words_of(error)}")
            return
        if not usage or not usage.input:
            self._note_unknown_window("The server reports neither its window nor what it reads.")
        elif usage.input < PROBE_WORDS:
            cut = f"Of over {PROBE_WORDS:,} tokens the server read {usage.input:,}, with no error."
            self._note_window(max(usage.input, 256), cut)
        else:
            self._note_unknown_window(f"It read {usage.input:,} tokens whole, but names no limit.")

    def _note_window(self, window: int, text: str) -> None:
        given = self.connection.spec.context_window
        self.report.context_window = window
        is_overstated = bool(given and given > window)
        if is_overstated:
            text += f" That is less than the {given:,} given, so prompts would be cut or refused."
        if window < ROOMY_WINDOW:
            text += f" With so little, an agent must summarise often. {self.preset.more_room}"
        is_fine = window >= ROOMY_WINDOW and not is_overstated
        self._note("Context window", "passed" if is_fine else "warning", text)

    def _note_unknown_window(self, text: str) -> None:
        advice = "Set context_window to the context length that the server was started with."
        self._note("Context window", "warning", f"{text} {advice}")

    def _ask(self, request: Request) -> Reply:
        limits = {"timeout": max(self.deadline - time.monotonic(), 0.1), "retries": 0}
        spec = self.connection.spec.model_copy(update=limits)
        reply = complete(replace(self.connection, spec=spec), request)
        if reply.usage:
            self.report.tokens += reply.usage.input + reply.usage.output
        self.report.cost += reply.cost or 0
        return reply

    def _words_of(self, error: ModelError) -> str:
        return str(error).removeprefix(f"Model {self.connection.name!r}: ")

    def _note(self, check: str, result: Literal["passed", "warning", "failed"], text: str) -> None:
        self.report.findings.append(Finding(check, result, mask_text(text)))
