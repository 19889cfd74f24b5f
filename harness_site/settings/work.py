"""Workers, their queues, and the nudges that keep pages live."""

from harness_site.settings.environment import env

HARNESS_WORKERS = max(2, env.int("WORKERS", 32))
HARNESS_LEASE_SECONDS = env.float("LEASE_SECONDS", 30.0)
HARNESS_HEARTBEAT_URL = env.str("HEARTBEAT_URL", "")

# Rows are the queue's truth, so messages need no acknowledgement and no result.

CELERY_BROKER_URL = "memory://localhost/"
CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.02}
CELERY_TASK_ROUTES = {"advance_run": {"queue": "runs"}, "run_job": {"queue": "jobs"}}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
