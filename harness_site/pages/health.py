"""The open routes, for load balancers and start-up scripts."""

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse

from harness_site.processes import roster
from harness_site.processes.queues import overdue_in
from sessions_app.db import redis
from sessions_app.models import Session
from sessions_app.work.dispatch import QUEUES
from sessions_app.work.leases import winding_down

_NO_DATABASE = "The database does not answer."


@login_not_required
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        Session.objects.exists()
    except DatabaseError:
        return _unavailable(_NO_DATABASE)
    return JsonResponse({"status": "ok"})


@login_not_required
def readyz(request: HttpRequest) -> JsonResponse:
    """Report whether this process can take traffic, which roles are missing, and what is overdue.

    Without Redis or workers it still takes writes, so a load balancer should still send them.
    """
    if winding_down.is_set():
        return _unavailable("This process is stopping.")
    try:
        Session.objects.exists()
        missing = [role for role, count in roster.headcount().items() if not count]
        overdue = [queue for queue in QUEUES if overdue_in(queue).exists()]
    except DatabaseError:
        return _unavailable(_NO_DATABASE)
    if settings.HARNESS_REDIS_URL and redis.trouble():
        missing.append("redis")
    report = {"status": "degraded" if missing or overdue else "ok", "missing": missing}
    return JsonResponse(report | {"overdue": overdue} if overdue else report)


def _unavailable(detail: str) -> JsonResponse:
    return JsonResponse({"detail": detail}, status=503)
