"""The Django signals of release 0.1.0, each joined to the hook that replaced it."""

from typing import Any

from django.apps import apps
from django.dispatch import Signal

from sessions_app import hooks


class _HookSignal(Signal):
    """Calling the hook reaches this signal's receivers, and sending it reaches the hook's."""

    def __init__(self, hook: hooks.Hook[..., Any]) -> None:
        super().__init__()
        self._hook = hook

    def connect(self, *args: Any, **kwargs: Any) -> None:
        super().connect(*args, **kwargs)
        if self._call_receivers not in self._hook.functions:
            self._hook.connect(self._call_receivers)

    def send(self, sender: Any, **named: Any) -> list[tuple[Any, Any]]:
        functions = (each for each in self._hook.functions if each != self._call_receivers)
        return [*((each, each(**named)) for each in functions), *super().send(sender, **named)]

    def _call_receivers(self, command: type | None = None, **named: Any) -> int | None:
        sender = command or apps.get_model("sessions_app.Session")
        answers: list[tuple[Any, Any]] = super().send(sender, **named)
        # Only `input_awaited_after` has answers, and the earliest one counts.
        return min((seq for _, seq in answers if isinstance(seq, int)), default=None)


attention_asked = _HookSignal(hooks.wake_agent)
awaited_input_asked = _HookSignal(hooks.input_awaited_after)
command_starting = _HookSignal(hooks.command_starting)
session_opened = _HookSignal(hooks.session_opened)
session_resumed = _HookSignal(hooks.session_resumed)
summary_asked = _HookSignal(hooks.summary_requested)
user_claimed = _HookSignal(hooks.check_user)
warning_raised = _HookSignal(hooks.warning_raised)
