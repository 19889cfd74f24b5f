"""How much a request may hold, and how often one may come."""

from django.core.exceptions import ImproperlyConfigured

from harness_site.settings.environment import env

DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 1024 * 1024

_rate = env.str("RATE_LIMIT", "") or "18000"
if not _rate.isdecimal():
    raise ImproperlyConfigured("HARNESS_RATE_LIMIT must be a number of requests a minute, or 0.")
HARNESS_RATE_LIMIT = int(_rate)

# Requests are counted here, unless Redis can count them for every process.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "OPTIONS": {"MAX_ENTRIES": 10_000},
    }
}
