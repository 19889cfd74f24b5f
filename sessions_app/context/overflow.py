"""Guesses whether a request that was refused without a reason was too long.

Servers word an overflow in endless ways, so the sizes that the model has accepted decide.
"""

from collections.abc import Iterator
from itertools import islice

from sessions_app.context.model_calls import Attempt
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import head_seq, read_backwards
from sessions_app.models import Session

MIN_TOKENS = 1_500
"""Any window in use holds this much."""
SESSIONS_SEARCHED = 20
CALLS_SEARCHED = 200
"""In each session, counted from its newest."""


def may_be_too_long(session: Session, attempt: Attempt) -> bool:
    """Tell whether the refusal is unexplained, and the model has accepted nothing as large."""
    refused = attempt.record
    if not (attempt.error and attempt.error.is_unexplained) or refused.estimate < MIN_TOKENS:
        return False
    others = Session.objects.exclude(agent="").exclude(pk=session.pk).order_by("-last_timestamp")
    return not any(
        call.model == refused.model and not call.error and call.estimate >= refused.estimate
        for each in (session, *others[:SESSIONS_SEARCHED])
        for call in _latest_calls(each)
    )


def _latest_calls(session: Session) -> Iterator[ModelCall]:
    events = read_backwards(session, head_seq(session), event_type=ModelCall.event_type)
    for event in islice(events, CALLS_SEARCHED):
        if isinstance(event, ArchivedEvent):
            return
        if isinstance(event.body, ModelCall):
            yield event.body
