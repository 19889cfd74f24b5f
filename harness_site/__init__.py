"""The Django project: settings, routes, the `harness` command and the demo."""

from harness_site.celery import app as celery_app

__all__ = ["celery_app"]
