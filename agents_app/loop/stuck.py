"""Recognises a run that is going round in circles. Pure."""

from collections import Counter
from itertools import takewhile

import orjson

from agents_app.loop.claimed_run import RunFailed
from agents_app.runs.progress import CallState, Progress, Step


class Stuck(RunFailed):
    pass


def check_not_stuck(progress: Progress, max_repeats: int, since: int) -> None:
    """Fail a run that repeats itself. Only steps that have read event `since` count."""
    steps = [step for step in progress.steps if step.built_at >= since]
    repeats = Counter(signature for step in steps for signature in set(map(_signature, step.calls)))
    for (name, _), count in repeats.most_common(1):
        if count > max_repeats:
            raise Stuck(f"Stopped: the agent kept calling {name[:64]} with the same arguments.")
    if len(list(takewhile(_only_failed, reversed(steps)))) > max_repeats:
        raise Stuck(f"Stopped: every tool call failed in {max_repeats + 1} steps in a row.")


def _signature(state: CallState) -> tuple[str, bytes]:
    return state.name, orjson.dumps(state.event.payload["arguments"], option=orjson.OPT_SORT_KEYS)


def _only_failed(step: Step) -> bool:
    return bool(step.calls) and all(call.result and call.result.is_error for call in step.calls)
