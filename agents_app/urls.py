"""The routes of the pages about agents."""

from django.urls import path

from agents_app.pages import actions

urlpatterns = [
    path("sessions/<str:name>/run", actions.start_run, name="run-now"),
    path("agents/<str:name>/resume", actions.resume, name="resume-agent"),
    path("agents/<str:name>/conversations", actions.start_conversation, name="new-conversation"),
]
