"""The routes of the pages about sessions."""

from django.urls import path

from sessions_app.pages import listing, thread

urlpatterns = [
    path("", listing.home, name="home"),
    path("sessions/<str:name>/", thread.thread, name="thread"),
]
