"""What is masked beyond the defaults, and the server's own log, which is masked too."""

from harness_site.settings.environment import env

HARNESS_MASK_EMAILS = env.bool("MASK_EMAILS", False)
HARNESS_MASK_PHONES = env.bool("MASK_PHONES", False)
HARNESS_MASK_PATTERNS = list(filter(None, env.str("MASK_PATTERNS", "").splitlines()))

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "masked": {
            "class": "sessions_app.masking.mask.MaskingFormatter",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "filters": {"outages": {"()": "harness_site.operations.outages.OutageFilter"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "masked", "filters": ["outages"]}
    },
    "root": {"handlers": ["stderr"], "level": env.str("LOG_LEVEL", "WARNING").upper()},
    # The HTTP client would log each tool's address, whose escapes hide a secret from the masks.
    "loggers": {
        "django.request": {"level": "ERROR"},
        "httpx2": {"level": "WARNING"},
        "httpcore2": {"level": "WARNING"},
    },
}
