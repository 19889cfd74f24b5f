"""The routes of memory outside the admin and the API."""

from django.urls import path

from memory_app import pages

urlpatterns = [
    path("memories/<int:memory_id>/", pages.show, name="memory"),
    path("sessions/<str:name>/events/<int:seq>/remember", pages.remember, name="remember"),
]
