"""A stand-in for a summary, made without a model, for when the summariser cannot be had."""

from collections import Counter, deque
from collections.abc import Iterable

from sessions_app.context.size import size_of_text
from sessions_app.context.transcript import Line
from sessions_app.log.payloads import Feedback, ToolCall
from sessions_app.log.token_count import clip, clip_tokens

_GAP = " […] "


def make_fallback_summary(previous: str, lines: Iterable[Line], tokens: int) -> str:
    """Keep, within `tokens`, the previous summary, the operator's words and the last lines."""
    feedback: deque[str] = deque(maxlen=20)
    last: deque[str] = deque(maxlen=6)
    calls: Counter[str] = Counter()
    for line in lines:
        body = line.event.body
        if isinstance(body, Feedback):
            feedback.append(f"- The operator said: {clip(body.text, 600, _GAP)}")
        else:
            last.append(f"- {clip(' '.join(line.text.split()), 240, _GAP)}")
        if isinstance(body, ToolCall):
            calls[body.name[:64]] += 1

    counts = ", ".join(f"{name} ({count})" for name, count in calls.most_common(12))
    parts = [
        (previous, 0.45),
        ("\n".join(feedback), 0.6),
        (f"- Tools called: {counts}" if counts else "", 0.3),
        ("\n".join(last), 1),
    ]
    text = "- Much is missing here. Use search_history to find it."
    for part, share in parts:
        room = int((tokens - size_of_text(text).ceiling) * share) - 5
        if part and room > 10:
            text += "\n" + clip_tokens(part, room, _GAP)
    return text
