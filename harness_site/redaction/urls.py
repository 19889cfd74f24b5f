"""The routes of the redaction pages."""

from django.urls import path

from harness_site.redaction import pages

urlpatterns = [
    path("redactions/", pages.listing, name="redactions"),
    path("redactions/new", pages.redact, name="redact"),
    path("redactions/forget", pages.forget, name="forget"),
    path("redactions/<int:number>/", pages.show, name="redaction"),
]
