"""Every HTTP route of the console."""

from django.contrib import admin
from django.urls import include, path

from harness_site.api import api_routes
from harness_site.demo import panel
from harness_site.pages import account, health, login, queues, single_sign_on
from harness_site.tracing import page as tracing
from sessions_app.pages import audit

urlpatterns = [
    path("healthz", health.healthz),
    path("readyz", health.readyz),
    path("api/v1/", api_routes()),
    path("sign-in/", login.sign_in, name="sign-in"),
    path("sign-in/passkey/", login.with_passkey, name="sign-in-with-passkey"),
    path("sign-in/passkey/challenge", login.passkey_challenge, name="passkey-challenge"),
    path("sign-in/sso/", login.to_provider, name="sign-in-with-sso"),
    path("sign-in/sso/callback", login.from_provider, name="sso-callback"),
    path("sign-in/<str:secret>", login.redeem_link, name="redeem-link"),
    path("sign-out/", login.sign_out, name="sign-out"),
    path("account/", account.show, name="account"),
    path("account/password", account.password, name="password"),
    path("account/passkeys/", account.add_passkey, name="add-passkey"),
    path("account/passkeys/challenge", account.passkey_challenge, name="new-passkey-challenge"),
    path("account/passkeys/<int:passkey_id>/remove", account.remove_passkey, name="remove-passkey"),
    path("account/phone", account.phone, name="phone"),
    path("account/sso", account.connect_sso, name="connect-sso"),
    path("account/sso/remove", account.disconnect_sso, name="disconnect-sso"),
    path("single-sign-on/", single_sign_on.show, name="single-sign-on"),
    # The admin's own form would be neither throttled nor audited.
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
