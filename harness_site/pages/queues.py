"""The page and the API routes that show the queues, and retry a job."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe
from ninja import Router, Schema

from harness_site.processes.queues import Queue, queues, retry_job
from sessions_app.access.policy import principal_of
from sessions_app.models import Job, Role

MAX_LISTED = 100

router = Router(tags=["status"])


class FailingJob(Schema):
    id: int
    kind: str
    subject: str
    failures: int
    last_error: str
    is_set_aside: bool
    due_at: datetime


class Queues(Schema):
    queues: list[Queue]
    failing_jobs: list[FailingJob]


@router.get("/queues", response=Queues)
def list_queues(request: HttpRequest) -> dict[str, Any]:
    """What waits in each queue, and the first hundred jobs that are set aside or failing."""
    _admin(request)
    return {"queues": queues(), "failing_jobs": _failing()}


@router.post("/jobs/{int:job_id}/retry", response=Queues)
def retry(request: HttpRequest, job_id: int) -> dict[str, Any]:
    """Run a job that is failing, or was set aside, now."""
    retry_job(job_id, actor=_admin(request))
    return list_queues(request)


@require_safe
def show(request: HttpRequest) -> HttpResponse:
    return render(request, "queues.html", list_queues(request))


@require_POST
def try_again(request: HttpRequest, job_id: int) -> HttpResponse:
    retry_job(job_id, actor=_admin(request))
    return redirect("queues")


def _admin(request: HttpRequest) -> str:
    principal = principal_of(request)
    principal.require_every_agent("The queues", Role.ADMIN)
    return principal.actor


def _failing() -> QuerySet[Job]:
    return Job.objects.filter(failures__gt=0).order_by("-is_set_aside", "pk")[:MAX_LISTED]
