"""The routes of the pages about agents."""

from django.urls import path

from agents_app.pages import actions, deciding, inbox

urlpatterns = [
    path("inbox/", inbox.show, name="inbox"),
    path("inbox/count", inbox.count, name="inbox-count"),
    path("inbox/batch", deciding.decide_batch, name="decide-batch"),
    path("inbox/approvals/<str:approval_id>", deciding.decide, name="decide"),
    path("inbox/alerts/<int:alert_id>", deciding.acknowledge, name="acknowledge"),
    path("sessions/<str:name>/deny-and-send", deciding.deny_and_send, name="deny-and-send"),
    path("sessions/<str:name>/run", actions.start_run, name="run-now"),
    path("agents/<str:name>/resume", actions.resume, name="resume-agent"),
    path("agents/<str:name>/conversations", actions.start_conversation, name="new-conversation"),
]
