"""Decides whether a scheduled run would only show the model what it has seen already."""

import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import orjson

from agents_app.definition.agent import AgentDefinition
from sessions_app.log.event import Draft
from sessions_app.log.files import blobs
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.log.packing import stored_form
from sessions_app.log.payloads import Instructions, ModelCall, Observation, RunEnded, Summary
from sessions_app.log.read import head_seq, read_backwards
from sessions_app.models import Session


def is_quiet(session: Session, draft: Draft, definition: AgentDefinition) -> bool:
    """True if the last run ended well, lately, on this same observation, and nothing came since."""
    fresh = Observation.model_validate(stored_form(draft.body, draft.keep_keys))
    oldest = time.time_ns() - definition.max_quiet * 1e9
    last_run, seen = None, None

    for event in read_backwards(session, head_seq(session), page_size=32):
        if isinstance(event, ArchivedEvent):
            return False
        body = event.body
        if isinstance(body, RunEnded) and last_run is None:
            if body.status != "done" or event.timestamp <= oldest:
                return False
            last_run = event.run_id
        elif isinstance(body, ModelCall) and body.is_answered_step and seen is None:
            seen = body.built_at
        elif seen is not None and event.seq <= seen:
            if isinstance(body, Observation):
                last = blobs.whole(event).as_a(Observation)
                return same_view(last, fresh, definition.ignore_changes)
        elif last_run is None or event.run_id != last_run:
            is_news = body is not None and (body.note() or isinstance(body, Instructions))
            if is_news and not (isinstance(body, Summary) and body.method != "correction"):
                return False
    return False


def same_view(old: Observation, new: Observation, ignored: Sequence[str]) -> bool:
    """Compare what the model is shown, apart from the ignored fields."""
    if (old.source, old.is_error, old.images) != (new.source, new.is_error, new.images):
        return False
    before, after = (each.text if each.selected is None else each.selected for each in (old, new))
    try:
        return bool(
            _without(orjson.loads(before), ignored) == _without(orjson.loads(after), ignored)
        )
    except orjson.JSONDecodeError:
        return before == after


def _without(value: Any, ignored: Sequence[str], path: str = "") -> Any:
    """A pattern names a key at any depth, or a dotted path. Lists add nothing to a path."""
    if isinstance(value, list):
        return [_without(item, ignored, path) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without(item, ignored, f"{path}{key}.")
        for key, item in value.items()
        if not any(fnmatchcase(key, each) or fnmatchcase(path + key, each) for each in ignored)
    }
