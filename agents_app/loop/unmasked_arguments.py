"""Keeps the arguments that masking changed, encrypted, until their calls have results.

The log has them masked. The tool and the rules get what the model wrote.
"""

import json
from collections.abc import Sequence

from agents_app.models import Run
from agents_app.runs.progress import Progress
from sessions_app.log.event import Draft, Event
from sessions_app.log.payloads import ToolCall
from sessions_app.masking import vault
from sessions_app.masking.mask import contains_mask
from sessions_app.values import JsonObject, dumps


def keep_unmasked(run: Run, drafts: Sequence[Draft], events: Sequence[Event]) -> None:
    """Call this in the transaction that logs a reply. It replaces those of the reply before."""
    changed = {
        draft.body.call_id: draft.body.arguments
        for draft, event in zip(drafts, events, strict=True)
        if isinstance(draft.body, ToolCall) and (event.blob or contains_mask(event.stored))
    }
    if changed or run.encrypted_arguments:
        run.encrypted_arguments = vault.encrypt(json.dumps(changed)) if changed else ""
        run.save(update_fields=["encrypted_arguments"])


def restore_unmasked(run: Run, progress: Progress) -> None:
    kept = json.loads(vault.decrypt(run.encrypted_arguments)) if run.encrypted_arguments else {}
    for state in progress.open_calls:
        state.unmasked = kept.get(state.call_id)


def masked_keys(arguments: JsonObject) -> list[str]:
    return [key for key, value in arguments.items() if contains_mask(dumps({key: value}))]
