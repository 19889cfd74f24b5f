"""The Django project: settings, routes, the `harness` command and the demo."""

import sessions_app  # noqa: F401  (It keeps the released names importable.)
from harness_site.celery import app as celery_app

__all__ = ["celery_app"]
