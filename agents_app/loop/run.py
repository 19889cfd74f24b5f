"""The agent loop: observe, ask the model, run its calls, and repeat until it has finished.

The loop relies on nothing in memory. Each turn reads the run's progress from the log and does the
one next thing, so a fresh start and a restart after a crash are the same code.
"""

import logging
from functools import cache

from celery import shared_task
from django.db import DatabaseError, InterfaceError

from agents_app.loop.claimed_run import ClaimedRun, RunFailed, RunReleased
from agents_app.loop.end import end_cancelled, end_run
from agents_app.loop.open_request import abandon_request
from agents_app.loop.start import open_run
from agents_app.loop.step import take_step
from agents_app.loop.stuck import check_not_stuck
from agents_app.loop.tool_calls import settle_next_call
from agents_app.models import Run
from agents_app.oversight.pausing import halt
from agents_app.oversight.verdicts import REMINDER, has_concluded, needs_reminder
from agents_app.runs.progress import Progress, read_progress
from agents_app.runs.queue import runnable
from sessions_app.archiving.prefetch import fetch_context
from sessions_app.errors import ModelError, Refusal
from sessions_app.work.bulkheads import RUNS_LANE, NoRoom, work_in
from sessions_app.work.cpu_turns import computing
from sessions_app.work.leases import MAX_CRASHES, LeaseLost, claim, winding_down

logger = logging.getLogger(__name__)
_runnable = cache(runnable)


@shared_task(name="advance_run")
def advance_run(run_id: str) -> None:
    work_in(RUNS_LANE, _advance, run_id)


def _advance(run_id: str) -> None:
    with computing(), claim(_runnable(), run_id, status=Run.Status.RUNNING) as lease:
        if lease is None:
            return
        claimed = ClaimedRun(lease)
        if lease.keeps_crashing:
            _set_aside(claimed)
            return
        try:
            fetch_context(claimed.session)
            while True:
                _turn(claimed)
        except RunReleased:
            return
        except NoRoom:
            lease.update(status=Run.Status.QUEUED)
            raise
        except (LeaseLost, DatabaseError, InterfaceError):
            raise  # Not the run's fault. Whoever claims it next carries on from the log.
        except (RunFailed, ModelError, Refusal) as error:
            _fail(claimed, str(error), error)
        except Exception as error:
            logger.exception("The run %s failed unexpectedly.", run_id)
            _fail(claimed, f"The console hit an error of its own: {error!r}", error)


def _turn(claimed: ClaimedRun) -> None:
    claimed.catch_up()
    if claimed.run.cancelled_by:
        with claimed.writing():
            end_cancelled(claimed.run)
        raise RunReleased
    if claimed.run.open_request:
        with claimed.writing():
            abandon_request(claimed.run, "The console stopped")
    if claimed.agent.pauses(claimed.session) or claimed.session.paused or winding_down.is_set():
        raise claimed.requeue()

    claimed.agent.require_secrets()
    progress = read_progress(claimed.run)
    check_not_stuck(progress, claimed.definition.max_repeats, since=claimed.run.wake_seq)
    at_the_limit = len(progress.steps) >= claimed.definition.max_steps
    unfinished = not progress.steps or (
        progress.prompted_at > progress.seen and not has_concluded(progress, claimed.definition)
    )

    if progress.open_calls:
        settle_next_call(claimed, progress)
    elif not (progress.opened or claimed.has_opened):
        open_run(claimed)
    elif unfinished and at_the_limit:
        raise RunFailed(
            f"Stopped at the limit of {claimed.definition.max_steps} steps (max_steps)."
        )
    elif unfinished or (claimed.run.wake_seq > progress.seen and not at_the_limit):
        take_step(claimed, progress)
    elif needs_reminder(progress, claimed.definition) and not at_the_limit:
        claimed.log(REMINDER)
    else:
        _finish(claimed, progress, at_the_limit)


def _finish(claimed: ClaimedRun, progress: Progress, at_the_limit: bool) -> None:
    with claimed.writing():
        # Feedback takes the same lock, so it is either seen here or starts the next run.
        claimed.catch_up()
        if claimed.run.wake_seq > progress.seen and not at_the_limit:
            return
        end_run(claimed.run, "done")
    raise RunReleased


def _set_aside(claimed: ClaimedRun) -> None:
    """Fail the run and pause its session, since the next run would do the same."""
    sentence = (
        f"The console stopped {MAX_CRASHES} times in a row while it worked on this run, which is "
        "set aside in case it is the cause. Look at what it was doing, such as a Python tool."
    )
    with claimed.writing():
        is_main = claimed.session.name == claimed.agent.name
        halt(claimed.agent, claimed.session, sentence, whole_agent=is_main)
        _fail(claimed, sentence, RunFailed(sentence))


def _fail(claimed: ClaimedRun, sentence: str, cause: Exception) -> None:
    with claimed.writing():
        claimed.catch_up()
        end_run(claimed.run, "failed", sentence, cause)
