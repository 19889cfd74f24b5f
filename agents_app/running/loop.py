"""The agent loop: observe, ask the model, run its calls, and repeat until it has finished.

The loop relies on nothing in memory. Each turn reads the run's progress from the log and does the
one next thing, so a fresh start and a restart after a crash are the same code.
"""

import logging

from celery import shared_task
from django.db import DatabaseError, InterfaceError

from agents_app.models import Run
from agents_app.oversight.verdicts import REMINDER, has_concluded, needs_reminder
from agents_app.running.calls import settle_next_call
from agents_app.running.endings import end_cancelled, end_run
from agents_app.running.open_request import abandon_request
from agents_app.running.opening import open_run
from agents_app.running.progress import Progress, read_progress
from agents_app.running.shift import LetGo, RunFailed, Shift
from agents_app.running.steps import take_step
from agents_app.running.stuck import check_not_stuck
from agents_app.runs import runnable
from sessions_app.errors import Refusal
from sessions_app.llm.errors import ModelError
from sessions_app.work.core import computing
from sessions_app.work.leases import LeaseLost, claim, winding_down

logger = logging.getLogger(__name__)


@shared_task(name="advance_run")
def advance_run(run_id: str) -> None:
    with computing(), claim(runnable(), run_id, status=Run.Status.RUNNING) as lease:
        if lease is None:
            return
        shift = Shift(lease)
        try:
            while True:
                _turn(shift)
        except LetGo:
            return
        except (LeaseLost, DatabaseError, InterfaceError):
            raise  # Not the run's fault. Whoever claims it next carries on from the log.
        except (RunFailed, ModelError, Refusal) as error:
            _fail(shift, str(error), error)
        except Exception as error:
            logger.exception("The run %s failed unexpectedly.", run_id)
            _fail(shift, f"The console hit an error of its own: {error!r}", error)


def _turn(shift: Shift) -> None:
    shift.catch_up()
    if shift.run.cancelled_by:
        with shift.writing():
            end_cancelled(shift.run)
        raise LetGo
    if shift.run.open_request:
        with shift.writing():
            abandon_request(shift.run, "The console stopped")
    if shift.agent.paused or shift.session.paused or winding_down.is_set():
        raise shift.requeue()

    progress = read_progress(shift.run)
    check_not_stuck(progress, shift.definition.max_repeats, since=shift.run.wake_seq)
    at_the_limit = len(progress.steps) >= shift.definition.max_steps
    unfinished = not progress.steps or (
        progress.prompted_at > progress.seen and not has_concluded(progress, shift.definition)
    )

    if progress.open_calls:
        settle_next_call(shift, progress)
    elif not (progress.opened or shift.has_opened):
        open_run(shift)
    elif unfinished and at_the_limit:
        raise RunFailed(f"Stopped at the limit of {shift.definition.max_steps} steps (max_steps).")
    elif unfinished or (shift.run.wake_seq > progress.seen and not at_the_limit):
        take_step(shift, progress)
    elif needs_reminder(progress, shift.definition) and not at_the_limit:
        shift.log(REMINDER)
    else:
        _finish(shift, progress, at_the_limit)


def _finish(shift: Shift, progress: Progress, at_the_limit: bool) -> None:
    with shift.writing():
        # Feedback takes the same lock, so it is either seen here or starts the next run.
        shift.catch_up()
        if shift.run.wake_seq > progress.seen and not at_the_limit:
            return
        end_run(shift.run, "done")
    raise LetGo


def _fail(shift: Shift, sentence: str, cause: Exception) -> None:
    with shift.writing():
        shift.catch_up()
        end_run(shift.run, "failed", sentence, cause)
