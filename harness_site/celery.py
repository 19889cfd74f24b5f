"""The Celery application."""

from celery import Celery

app = Celery("harness")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()
