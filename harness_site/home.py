"""The data folder, and the secret key that is kept in it."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs
from django.core.exceptions import ImproperlyConfigured


def open_home() -> Path:
    """Return the data folder, creating it for this user's eyes only."""
    named = os.environ.get("HARNESS_HOME")
    home = Path(named or platformdirs.user_data_dir("harness-console")).expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(home.iterdir()):
            home.chmod(0o700)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {home} as the data folder ({error.strerror}). Set HARNESS_HOME."
        ) from error
    return home


def read_secret_key(home: Path) -> str:
    path = home / "secret_key"
    if not path.exists():
        # A link appears whole or not at all, so commands that start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=home) as temporary:
            temporary.write(secrets.token_urlsafe(50))
            temporary.flush()
            os.fsync(temporary.fileno())
            with suppress(FileExistsError):
                os.link(temporary.name, path)
    return path.read_text().strip()
