"""The database, and where files are kept."""

from django.core.exceptions import ImproperlyConfigured

from harness_site.settings.environment import HARNESS_HOME, env
from harness_site.settings.work import HARNESS_WORKERS
from harness_site.stores import age_in, storage_at

HARNESS_DATABASE_CONNECTIONS = max(1, env.int("DATABASE_CONNECTIONS", HARNESS_WORKERS + 8))

if env.str("DATABASE_URL", ""):
    _database = env.db_url("DATABASE_URL")
    if _database.get("ENGINE") != "django.db.backends.postgresql":
        raise ImproperlyConfigured("HARNESS_DATABASE_URL must start with postgres://.")
    _database["ENGINE"] = "harness_site.postgresql"
    _database["OPTIONS"] = {
        "connect_timeout": 5,
        # A server that has vanished is given up on in half a minute, not in hours.
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 4,
        **_database.get("OPTIONS", {}),
        "application_name": "harness",
        "pool": {
            "min_size": 1,
            "max_size": HARNESS_DATABASE_CONNECTIONS,
            "max_idle": 60,
            "timeout": 10,
            # Start again each second, rather than wait ever longer between attempts.
            "reconnect_timeout": 1,
            "reconnect_failed": lambda pool: pool.check(),
        },
    }
else:
    _database = {
        "ENGINE": "harness_site.sqlite",
        "NAME": HARNESS_HOME / "harness.sqlite3",
        "CONN_MAX_AGE": None,  # For the threads that feed sockets. A request closes its own.
        "OPTIONS": {
            # Without secure_delete, a redacted payload would linger in the file's free space.
            # Without recursive_triggers, INSERT OR REPLACE would delete an event unchallenged.
            "init_command": "PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; "
            "PRAGMA recursive_triggers=ON",
            "timeout": 60,
            "cached_statements": 512,  # A run and its jobs use more than the default 128.
        },
    }
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

STORAGES = {
    "blobs": storage_at("HARNESS_BLOBS_URL", HARNESS_HOME / "blobs"),
    "archive": storage_at("HARNESS_ARCHIVE_URL", HARNESS_HOME / "archive"),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

HARNESS_ARCHIVE_DAILY = env.bool("ARCHIVE_DAILY", True)
try:
    HARNESS_ARCHIVE_AFTER = age_in(env.str("ARCHIVE_AFTER", "") or "30d")
except ValueError as error:
    raise ImproperlyConfigured(f"HARNESS_ARCHIVE_AFTER: {error}.") from None
