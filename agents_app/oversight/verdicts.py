"""A run's verdict, read from its calls and compared with what it did. Pure."""

from agents_app.definition.agent import AgentDefinition
from agents_app.runs.progress import CallState, Progress
from sessions_app.log.payloads import Notice, Verdict

REMINDER = Notice(kind="verdict", text="You have not given a verdict. Call the verdict tool now.")


def verdict_of(progress: Progress) -> Verdict | None:
    given = [state.call.arguments for state in progress.calls if _is_verdict(state)]
    if not given:
        return None
    return Verdict(**{key: given[-1][key] for key in Verdict.model_fields if key in given[-1]})


def has_concluded(progress: Progress, definition: AgentDefinition) -> bool:
    """A verdict ends the run, unless a call beside it failed: the model must hear of that."""
    calls = progress.steps[-1].calls
    is_given = definition.verdict and any(map(_is_verdict, calls))
    return is_given and all(state.succeeded for state in calls)


def needs_reminder(progress: Progress, definition: AgentDefinition) -> bool:
    is_missing = definition.verdict and verdict_of(progress) is None
    return is_missing and REMINDER.kind not in progress.notices


def flag_for(verdict: Verdict | None, progress: Progress) -> str:
    if verdict is None:
        return "The run gave no verdict."
    acted = [
        state.name
        for state in progress.calls
        if state.may_have_acted and state.result and (state.succeeded or state.result.outcome)
    ]
    if verdict.verdict == "hold" and acted:
        return f"The verdict is hold, but the run called {', '.join(dict.fromkeys(acted))}."
    if verdict.verdict == "act" and not acted:
        return "The verdict is act, but no call of the run changed anything."
    return ""


def _is_verdict(state: CallState) -> bool:
    return state.name == "verdict" and state.succeeded
