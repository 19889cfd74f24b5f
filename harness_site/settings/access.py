"""Who can reach the console, and what a browser may do on its pages."""

from urllib.parse import urlsplit

from csp.constants import NONE, SELF
from django.core.exceptions import ImproperlyConfigured

from harness_site.home import read_secret_key
from harness_site.settings.environment import HARNESS_HOME, env

HARNESS_PUBLIC_URL = env.str("PUBLIC_URL", "").rstrip("/")
SECRET_KEY = env.str("SECRET_KEY", "") or read_secret_key(HARNESS_HOME)
DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 1024 * 1024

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
