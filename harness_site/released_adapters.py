"""Released names that have no successor of the same shape. Only `released_names` leads here."""

import threading
from collections.abc import Callable
from dataclasses import replace

from agents_app.events import ApprovalDecided
from agents_app.models import Run
from agents_app.oversight.inbox import request_approval
from agents_app.oversight.rules import Judgement
from agents_app.runs.progress import CallState
from sessions_app.log.event import Event
from sessions_app.values import JsonObject
from sessions_app.work.dispatch import JOBS, URGENT


def ask_permission(
    run: Run, state: CallState, arguments: JsonObject, judgement: Judgement, said: Event | None
) -> None:
    edited = replace(state, decision=ApprovalDecided.model_construct(arguments=arguments))  # type: ignore[call-arg]
    request_approval(run.agent, run.session, edited, judgement, said)


class Lane:
    """Lets at most `width` threads work at once. Any other leaves its job to them."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._lock = threading.Lock()
        self._working = 0
        self._waiting: dict[int, None] = {}

    def run(self, work: Callable[[int], None], job_id: int) -> None:
        with self._lock:
            if len(self._waiting) < MAX_WAITING:
                self._waiting[job_id] = None
        while True:
            with self._lock:
                if self._working >= self.width or not self._waiting:
                    return
                del self._waiting[job_id := next(iter(self._waiting))]
                self._working += 1
            try:
                work(job_id)
            finally:
                with self._lock:
                    self._working -= 1


MAX_WAITING = 1_000
TASKS = {URGENT: "run_urgent_job", JOBS: "run_job"}
USE_CHAT_COMPLETIONS = "The gateway speaks Chat Completions, Responses and Anthropic Messages."
