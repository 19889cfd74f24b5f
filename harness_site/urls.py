"""Every HTTP route of the console."""

from django.contrib import admin
from django.urls import include, path

from harness_site.api import api_routes
from harness_site.demo import panel
from harness_site.pages import health, login, queues
from harness_site.tracing import page as tracing
from sessions_app.pages import audit

urlpatterns = [
    path("healthz", health.healthz),
    path("readyz", health.readyz),
    path("api/v1/", api_routes()),
    path("sign-in/", login.sign_in, name="sign-in"),
    path("sign-in/<str:secret>", login.redeem_link, name="redeem-link"),
    path("sign-out/", login.sign_out, name="sign-out"),
    # Nobody has a password, so the admin's own form could never succeed.
    path("admin/login/", login.sign_in),
    path("admin/", admin.site.urls),
    path("audit/", audit.show, name="audit"),
    path("queues/", queues.show, name="queues"),
    path("queues/jobs/<int:job_id>/retry", queues.try_again, name="retry-job"),
    path("trace/", tracing.show, name="trace"),
    path("demo/", panel.show_fleet, name="demo-fleet"),
    path("demo/<slug:name>", panel.cause_mishap, name="demo-mishap"),
    path("", include("harness_site.redaction.urls")),
    path("", include("agents_app.urls")),
    path("", include("memory_app.urls")),
    path("", include("sessions_app.urls")),
]
