"""The embeddings behind memory search."""

from django.core.exceptions import ImproperlyConfigured

from harness_site.settings.environment import env

HARNESS_EMBEDDINGS = env.str("EMBEDDINGS", "") or "local"
HARNESS_EMBEDDINGS_MODEL = env.str("EMBEDDINGS_MODEL", "")
HARNESS_EMBEDDINGS_KEY = env.str("EMBEDDINGS_KEY", "").strip()
HARNESS_EMBEDDINGS_FLOOR = env.float("EMBEDDINGS_FLOOR", 0.35)
HARNESS_EMBEDDINGS_LANGUAGES = env.str("EMBEDDINGS_LANGUAGES", "").strip().lower()

if HARNESS_EMBEDDINGS_LANGUAGES not in ("", "english", "all"):
    raise ImproperlyConfigured("HARNESS_EMBEDDINGS_LANGUAGES must be english or all.")

if HARNESS_EMBEDDINGS not in ("local", "multilingual", "none"):
    if not HARNESS_EMBEDDINGS.startswith(("http://", "https://")):
        raise ImproperlyConfigured(
            "HARNESS_EMBEDDINGS must be local, multilingual, none or an endpoint's URL."
        )
    if not HARNESS_EMBEDDINGS_MODEL:
        raise ImproperlyConfigured("An embeddings endpoint needs HARNESS_EMBEDDINGS_MODEL.")
