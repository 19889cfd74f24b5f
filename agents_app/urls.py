"""The routes of the pages about agents."""

from django.urls import path

from agents_app.pages import (
    actions,
    analytics,
    deciding,
    history,
    inbox,
    models,
    profile,
    rules,
    settings,
    tools,
)

urlpatterns = [
    path("inbox/", inbox.show, name="inbox"),
    path("inbox/count", inbox.count, name="inbox-count"),
    path("inbox/batch", deciding.decide_batch, name="decide-batch"),
    path("inbox/approvals/<str:approval_id>", deciding.decide, name="decide"),
    path("inbox/alerts/<int:alert_id>", deciding.acknowledge, name="acknowledge"),
    path("sessions/<str:name>/deny-and-send", deciding.deny_and_send, name="deny-and-send"),
    path("sessions/<str:name>/run", actions.start_run, name="run-now"),
    path("runs/<str:run_id>/cancel", actions.cancel, name="cancel-run"),
    path("pause", actions.pause_all, {"paused": True}, name="pause-all"),
    path("resume", actions.pause_all, {"paused": False}, name="resume-all"),
    path("analytics/", analytics.show, name="analytics"),
    path("models/", models.index, name="models"),
    path("models/new", models.edit, name="new-model"),
    path("models/<str:name>/", models.edit, name="model"),
    path("agents/new", settings.create, name="new-agent"),
    path("agents/<str:name>/", profile.show, name="agent"),
    path("agents/<str:name>/settings/", settings.edit, name="agent-settings"),
    path("agents/<str:name>/history/", history.show, name="agent-history"),
    path("agents/<str:name>/history/<int:number>/restore", history.restore, name="restore-agent"),
    path("agents/<str:name>/agent.toml", history.download, name="agent-file"),
    path("agents/<str:name>/tools/new", tools.edit, name="add-tool"),
    path("agents/<str:name>/tools/<str:tool>/", tools.edit, name="edit-tool"),
    path("agents/<str:name>/tools/<str:tool>/remove", tools.remove, name="remove-tool"),
    path("agents/<str:name>/pause", actions.pause, {"paused": True}, name="pause-agent"),
    path("agents/<str:name>/resume", actions.pause, {"paused": False}, name="resume-agent"),
    path("agents/<str:name>/test", actions.test_notification, name="test-notification"),
    path("agents/<str:name>/rules/new/", rules.edit, name="add-rule"),
    path("agents/<str:name>/rules/<slug:key>/", rules.edit, name="edit-rule"),
    path("agents/<str:name>/rules/<slug:key>/remove", rules.remove, name="remove-rule"),
    path("agents/<str:name>/conversations", actions.start_conversation, name="new-conversation"),
]
