"""Released names that have no successor of the same shape. Only `released_names` leads here."""

from dataclasses import replace

from agents_app.events import ApprovalDecided
from agents_app.models import Run
from agents_app.oversight.inbox import request_approval
from agents_app.oversight.rules import Judgement
from agents_app.runs.progress import CallState
from sessions_app.log.event import Event
from sessions_app.values import JsonObject


def ask_permission(
    run: Run, state: CallState, arguments: JsonObject, judgement: Judgement, said: Event | None
) -> None:
    edited = replace(state, decision=ApprovalDecided.model_construct(arguments=arguments))  # type: ignore[call-arg]
    request_approval(run.agent, run.session, edited, judgement, said)


USE_CHAT_COMPLETIONS = "The gateway speaks Chat Completions, Responses and Anthropic Messages."
