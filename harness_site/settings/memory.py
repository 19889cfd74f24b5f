"""The embeddings behind memory search."""

from django.core.exceptions import ImproperlyConfigured

from harness_site.settings.environment import env

HARNESS_EMBEDDINGS = env.str("EMBEDDINGS", "") or "local"
HARNESS_EMBEDDINGS_MODEL = env.str("EMBEDDINGS_MODEL", "")
HARNESS_EMBEDDINGS_KEY = env.str("EMBEDDINGS_KEY", "").strip()
HARNESS_EMBEDDINGS_FLOOR = env.float("EMBEDDINGS_FLOOR", 0.35)

if HARNESS_EMBEDDINGS not in ("local", "none"):
    if not HARNESS_EMBEDDINGS.startswith(("http://", "https://")):
        raise ImproperlyConfigured("HARNESS_EMBEDDINGS must be local, none or an endpoint's URL.")
    if not HARNESS_EMBEDDINGS_MODEL:
        raise ImproperlyConfigured("An embeddings endpoint needs HARNESS_EMBEDDINGS_MODEL.")
