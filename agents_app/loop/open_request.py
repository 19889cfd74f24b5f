"""A request is logged with its reply. Until then its run's row holds it, in case none comes."""

from django.db import transaction

from agents_app.loop.claimed_run import ClaimedRun
from agents_app.models import Run
from agents_app.oversight.budgets import DailyBudget
from agents_app.runs.progress import log_in_run
from sessions_app.db.writes import update
from sessions_app.log.payloads import ABANDONED, ModelCall


def note_sent(claimed: ClaimedRun, call: ModelCall) -> None:
    with transaction.atomic():
        claimed.lease.check()
        _note(claimed.run, call.model_dump_json(exclude_defaults=True))


def note_logged(run: Run) -> None:
    """Call it in the transaction that logs the call."""
    run.open_request = ""
    _note(run, "")


def _note(run: Run, request: str) -> None:
    update(Run, {"pk": run.pk}, open_request=request)


def abandon_request(run: Run, because: str) -> None:
    """Log and charge the request that is still open, if any. Call it under the session's lock."""
    if not run.open_request:
        return
    ending = {"finish": ABANDONED, "error": f"{because} before the reply was complete."}
    call = ModelCall.model_validate_json(run.open_request).model_copy(update=ending)
    log_in_run(run, call)
    DailyBudget(run.agent, run.session).charge(call)
    note_logged(run)
