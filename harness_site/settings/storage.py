"""The database, and where files are kept."""

from django.core.exceptions import ImproperlyConfigured

from harness_site.settings.environment import HARNESS_HOME, env
from harness_site.settings.work import HARNESS_WORKERS
from harness_site.stores import age_in, storage_at

if env.str("DATABASE_URL", ""):
    _database = env.db_url("DATABASE_URL")
    if _database.get("ENGINE") != "django.db.backends.postgresql":
        raise ImproperlyConfigured("HARNESS_DATABASE_URL must start with postgres://.")
    _database.setdefault("OPTIONS", {})["pool"] = {"min_size": 1, "max_size": HARNESS_WORKERS + 16}
    _database["CONN_HEALTH_CHECKS"] = True
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": HARNESS_HOME / "harness.sqlite3",
        "OPTIONS": {
            # Without secure_delete, a redacted payload would linger in the file's free space.
            "init_command": "PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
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
