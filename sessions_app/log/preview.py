"""An event in a few plain words, for a list or a graph that leads to the event itself."""

from sessions_app.log.event import Event
from sessions_app.log.withheld import Withheld
from sessions_app.values import dumps


def preview(event: Event) -> str:
    """Read from the stored payload, so that it serves the types of every app, known or not."""
    if isinstance(event, Withheld):
        return "Hidden"
    if event.redacted:
        return "Redacted"
    if event.body is None:
        return event.stored
    match event.event_type, event.payload:
        case "MODEL_CALL", {"purpose": purpose, "model": model} as call:
            what = f"Step {call['step']}" if call.get("step") else purpose.capitalize()
            return _sentences(f"{what}, by {model}", call.get("error"))
        case "RUN_ENDED", {"status": status} as ending:
            given = ending.get("verdict")
            verdict = given and f"{given['verdict'].capitalize()}: {given['reason']}"
            return _sentences(status.capitalize(), verdict, ending.get("flag"), ending.get("error"))
        case "APPROVAL_REQUESTED", {"tool": tool} as request:
            asked = f"{tool} {dumps(request.get('arguments', {}))}"
            return _sentences(*request.get("reasons", ()), asked)
        case "APPROVAL_DECIDED", {"tool": tool, "decision": decision} as answer:
            said = f"{decision.replace('_', ' ').capitalize()}: {tool}"
            return _sentences(said, answer.get("comment"), dumps(answer.get("arguments", {})))
        case "FEEDBACK", {"text": text, "order_id": order_id} if order_id:
            return f"Standing order: {text}"
        case "ASSISTANT_MSG", {"text": str(markdown)}:
            return markdown.replace("**", "").replace("`", "")
        case "SYSTEM_ACTION", {"action": action, "details": details}:
            return _sentences(action, details and dumps(details))
        case "TRIGGER", {"reason": reason} as trigger:
            return _sentences(reason, trigger.get("payload") and dumps(trigger["payload"]))
        case "MEMORIES_RECALLED" | "MEMORIES_PINNED", {"memories": memories}:
            return _sentences(*(memory["text"] for memory in memories))
        case "MEMORIES_WRITTEN", {"outcomes": outcomes}:
            return _sentences(*(f"{o['result'].capitalize()}: {o['text']}" for o in outcomes))
    return event.body.content()


def _sentences(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))
