"""Django settings, read from HARNESS_* environment variables."""

from pathlib import Path
from urllib.parse import urlsplit

import environ
from csp.constants import NONE, SELF
from django.core.exceptions import ImproperlyConfigured

from harness_site.home import open_home, read_secret_key

env = environ.Env()
env.prefix = "HARNESS_"

HARNESS_HOME = open_home()
HARNESS_PUBLIC_URL = env.str("PUBLIC_URL", "").rstrip("/")
HARNESS_HEARTBEAT_URL = env.str("HEARTBEAT_URL", "")
HARNESS_MASK_EMAILS = env.bool("MASK_EMAILS", False)
HARNESS_MASK_PHONES = env.bool("MASK_PHONES", False)
HARNESS_MASK_PATTERNS = list(filter(None, env.str("MASK_PATTERNS", "").splitlines()))
HARNESS_WORKERS = max(2, env.int("WORKERS", 32))
HARNESS_LEASE_SECONDS = env.float("LEASE_SECONDS", 30.0)

SECRET_KEY = env.str("SECRET_KEY", "") or read_secret_key(HARNESS_HOME)
DEBUG = False

# A wheel carries the templates and static files inside this package.
_package = Path(__file__).resolve().parent
ASSETS = _package.parent if (_package.parent / "manage.py").exists() else _package / "assets"

INSTALLED_APPS = [
    "harness_site",
    "agents_app",
    "memory_app",
    "sessions_app",
    "harness_site.admin_site.ConsoleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",
    *env.list("EXTRA_APPS", default=[]),
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "sessions_app.pages.responses.RefusalMiddleware",
]

ROOT_URLCONF = "harness_site.urls"
ASGI_APPLICATION = "harness_site.asgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

# Storage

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
            "init_command": "PRAGMA synchronous=FULL",
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
        },
    }
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

STORAGES = {
    "blobs": {
        "BACKEND": "sessions_app.log.storage.DurableFolder",
        "OPTIONS": {"location": HARNESS_HOME / "blobs"},
    },
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static"]
SERVESTATIC_USE_FINDERS = True
SERVESTATIC_MAX_AGE = 0

DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 1024 * 1024

# Access

AUTH_USER_MODEL = "sessions_app.User"
LOGIN_URL = "sign-in"
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
SESSION_COOKIE_NAME = "harness_session"
CSRF_COOKIE_NAME = "harness_csrf"

if HARNESS_PUBLIC_URL:
    _public = urlsplit(HARNESS_PUBLIC_URL)
    if _public.scheme not in ("http", "https") or not _public.hostname or _public.path:
        raise ImproperlyConfigured("HARNESS_PUBLIC_URL must look like https://console.example.com.")
    ALLOWED_HOSTS.append(f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname)
    CSRF_TRUSTED_ORIGINS = [HARNESS_PUBLIC_URL]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "object-src": [NONE],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    }
}

# Background work. Rows are the queue's truth, so messages need no acknowledgement and no result.

CELERY_BROKER_URL = "memory://localhost/"
CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.02}
CELERY_TASK_ROUTES = {"advance_run": {"queue": "runs"}, "run_job": {"queue": "jobs"}}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}

# Memory

HARNESS_EMBEDDINGS = env.str("EMBEDDINGS", "") or "local"
HARNESS_EMBEDDINGS_MODEL = env.str("EMBEDDINGS_MODEL", "")
HARNESS_EMBEDDINGS_KEY = env.str("EMBEDDINGS_KEY", "").strip()
HARNESS_EMBEDDINGS_FLOOR = env.float("EMBEDDINGS_FLOOR", 0.35)

if HARNESS_EMBEDDINGS not in ("local", "none"):
    if not HARNESS_EMBEDDINGS.startswith(("http://", "https://")):
        raise ImproperlyConfigured("HARNESS_EMBEDDINGS must be local, none or an endpoint's URL.")
    if not HARNESS_EMBEDDINGS_MODEL:
        raise ImproperlyConfigured("An embeddings endpoint needs HARNESS_EMBEDDINGS_MODEL.")

USE_I18N = False
TIME_ZONE = "UTC"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "masked": {
            "class": "sessions_app.log.masking.MaskingFormatter",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "masked"}},
    "root": {"handlers": ["stderr"], "level": env.str("LOG_LEVEL", "WARNING").upper()},
    "loggers": {"django.request": {"level": "ERROR"}},
}
