"""The one open route, for load balancers and start-up scripts."""

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse

from sessions_app.models import Session


@login_not_required
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        Session.objects.exists()
    except DatabaseError:
        return JsonResponse({"detail": "The database does not answer."}, status=503)
    return JsonResponse({"status": "ok"})
