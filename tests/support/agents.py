"""Agents for tests that run in this process, on the product's own scheduler and tasks."""

import itertools
from datetime import timedelta
from pathlib import Path

from django.db.models import F
from django.utils import timezone

from agents_app.loop.run import advance_run
from agents_app.models import Agent, Approval, Run
from agents_app.runs import progress
from agents_app.runs.queue import run_now, runnable
from agents_app.setup.agent_file import parse_agent_file
from agents_app.setup.apply import apply_file
from agents_app.triggers.schedule import queue_due_runs
from sessions_app.log.read import read_events
from sessions_app.models import Job
from sessions_app.work.jobs import follow_logs, run_job
from sessions_app.work.leases import claimable

OPERATOR = "user:owner"


def agent_file(model, extra="", *, name="fleet", protocol="openai", model_extra=""):
    """`extra` continues the agent's table, and `model_extra` the model's."""
    url = model.url + ("" if protocol == "anthropic" else "/v1")
    return f"""
[models.main]
protocol = "{protocol}"
base_url = "{url}"
model = "scripted"
{model_extra}

[agents.{name}]
model = "main"
instructions = "Keep the fleet healthy."
{extra}
"""


def apply_text(toml):
    file = parse_agent_file(toml, folders=[Path.cwd()])
    return apply_file(file, actor=OPERATOR, has_shell=True)


def make_agent(model, extra="", **options):
    apply_text(agent_file(model, extra, **options))
    return Agent.objects.get(name=options.get("name", "fleet"))


def work(*, runs=True, jobs=True):
    """Do all that is due, one task at a time, as a worker would.

    A job that fails meanwhile is left for a later call, even if its backoff has passed by then.
    """
    began = timezone.now()
    due_jobs = Job.objects.exclude(failures__gt=0, due_at__gt=began)
    for _ in range(500):
        queue_due_runs()
        follow_logs()
        due = [(advance_run, row.pk) for row in claimable(runnable()) if runs]
        due += [(run_job, row.pk) for row in claimable(due_jobs) if jobs]
        if not due:
            return
        for task, pk in due:
            task(pk)
    raise AssertionError("The work never ends.")


def skip_ahead(seconds):
    """Bring every deadline that is kept in a row this much nearer."""
    gap = timedelta(seconds=seconds)
    for table in (Run, Job):
        table.objects.update(due_at=F("due_at") - gap, lease_until=F("lease_until") - gap)
    Run.objects.update(blocked_since=F("blocked_since") - gap)
    Agent.objects.update(next_run_at=F("next_run_at") - gap)
    Approval.objects.update(expires_at=F("expires_at") - gap)


def run(agent, text=None, session=None):
    """Run the agent until it ends or waits for a person, sitting out any other wait."""
    started = run_now(agent, actor=OPERATOR, session=session, text=text)
    for _ in range(50):
        work()
        started.refresh_from_db()
        if not runnable().filter(pk=started.pk, status="queued").exists():
            return started
        skip_ahead(1)
    raise AssertionError("The run never ends.")


class Death(BaseException):
    """Like a kill, it passes every handler, and any open transaction is lost."""


def dying_at_write(number, monkeypatch):
    real, writes = progress.append, itertools.count(1)

    def append(*arguments, **options):
        if next(writes) == number:
            raise Death
        return real(*arguments, **options)

    monkeypatch.setattr(progress, "append", append)


def events(session, event_type=None):
    return list(read_events(session, **({"event_type": event_type} if event_type else {})))


def types(session):
    return [event.event_type for event in events(session)]


def said(request, role=None):
    """The text of a Chat Completions request's messages, optionally of one role only."""
    return [m.get("content") or "" for m in request["messages"] if role in (None, m["role"])]


def said_undated(request, role=None):
    """The same, without the console's notice of the date."""
    return [text for text in said(request, role) if "from the console: Today is" not in text]


def is_summary_request(body):
    return "You compress the history" in str(
        body.get("system") or body.get("instructions") or body.get("messages", [""])[0]
    )
