"""Who can reach the console, and what a browser may do on its pages."""

from ipaddress import ip_network
from urllib.parse import urlsplit

from csp.constants import NONE, SELF
from django.core.exceptions import ImproperlyConfigured

from harness_site.home import read_secret_key
from harness_site.settings.environment import HARNESS_HOME, env

HARNESS_PUBLIC_URL = env.str("PUBLIC_URL", "").rstrip("/")
SECRET_KEY = env.str("SECRET_KEY", "") or read_secret_key(HARNESS_HOME)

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

if HARNESS_PUBLIC_URL.lower().startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = _public.netloc
    # A redirect cannot unsend a token, and scripts on this machine need not go through the proxy.
    SECURE_REDIRECT_EXEMPT = [r"^(api|hooks)/", r"^(healthz|readyz)$"]
    # Whoever forges this header is only spared their own redirect.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 30 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    # The browsers' preload list takes whole domains, all but for good: that is for their owners.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]

_proxies = env.str("TRUSTED_PROXIES", "127.0.0.1,::1" if HARNESS_PUBLIC_URL else "")
try:
    HARNESS_TRUSTED_PROXIES = [ip_network(each) for each in _proxies.replace(",", " ").split()]
except ValueError as _error:
    raise ImproperlyConfigured(f"HARNESS_TRUSTED_PROXIES: {_error}.") from None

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

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "CommonPassword", "NumericPassword")
]
# django-allauth checks passwords, passkeys and OpenID Connect. The pages are the console's own.
ACCOUNT_RATE_LIMITS = False  # It counts in one process. `access.login` counts in the database.
MFA_SUPPORTED_TYPES = ["webauthn"]
MFA_PASSKEY_LOGIN_ENABLED = True
SOCIALACCOUNT_ADAPTER = "sessions_app.access.openid.Hooks"
SOCIALACCOUNT_REQUESTS_TIMEOUT = 10
