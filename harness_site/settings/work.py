"""Workers, their queues, and Redis, which joins the processes of a scaled-out installation."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from harness_site.settings.environment import env

_is_embedded = not env.str("DATABASE_URL", "")

# A thread starts only when it is needed. On PostgreSQL it then takes a connection, which is dearer.
HARNESS_WORKERS = max(3, env.int("WORKERS", 128 if _is_embedded else 32))
HARNESS_LEASE_SECONDS = env.float("LEASE_SECONDS", 30.0)
HARNESS_STOP_SECONDS = env.float("STOP_SECONDS", 25.0)
HARNESS_OVERDUE_SECONDS = max(1.0, env.float("OVERDUE_SECONDS", 60.0))
HARNESS_HEARTBEAT_URL = env.str("HEARTBEAT_URL", "")
# Celery's manual writes `ssl_cert_reqs=CERT_REQUIRED`, but the Redis client reads only `required`.
HARNESS_REDIS_URL = re.sub(
    r"(?<=ssl_cert_reqs=)CERT_(\w+)",
    lambda named: named[1].lower(),
    env.str("REDIS_URL", "").strip(),
)

# Rows are the queue's truth, so messages need no acknowledgement and no result.
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_BROKER_CHANNEL_ERROR_RETRY = True
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False

CELERY_BROKER_URL = "memory://localhost/"
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {"polling_interval": 0.02}
CHANNEL_LAYERS: dict[str, Any] = {}

if HARNESS_REDIS_URL:
    try:
        _redis = urlsplit(HARNESS_REDIS_URL)
        _number = int(_redis.path.strip("/") or 0)
        _is_valid = _redis.scheme in ("redis", "rediss") and _redis.hostname and _redis.port != 0
    except ValueError:
        _is_valid = False
    if not _is_valid:
        raise ImproperlyConfigured("HARNESS_REDIS_URL must look like redis://HOST:6379/0.")
    if _is_embedded:
        raise ImproperlyConfigured(
            "HARNESS_REDIS_URL is for several processes, which need PostgreSQL. "
            "Set HARNESS_DATABASE_URL too, or neither."
        )

    _sockets = {"socket_timeout": 5, "socket_connect_timeout": 2, "socket_keepalive": True}
    CELERY_BROKER_URL = HARNESS_REDIS_URL
    CELERY_BROKER_TRANSPORT_OPTIONS = {"global_keyprefix": "harness:", **_sockets}
    if _redis.scheme == "rediss" and "ssl_" not in _redis.query:
        CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": "required"}  # Celery would not check.
    CHANNEL_LAYERS["replies"] = {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        # Subscriptions span a server's databases, so the prefix keeps installations apart.
        "CONFIG": {
            "hosts": [{"address": HARNESS_REDIS_URL, **_sockets}],
            "prefix": f"harness:{_number}:",
        },
    }
