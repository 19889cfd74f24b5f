"""Reads the settings of storage: where files are kept, and at what age events are archived."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from django.core.exceptions import ImproperlyConfigured

from sessions_app.durations import UNITS, seconds_in

S3_OPTIONS = ("endpoint_url", "region_name", "addressing_style")
MAX_AGE_DAYS = 36_500


def age_in(text: str) -> float:
    """Parse an age such as `30d` into seconds."""
    seconds = 0 if text == "0" else seconds_in(text)
    if seconds > MAX_AGE_DAYS * UNITS["d"]:
        raise ValueError(f"Expected at most {MAX_AGE_DAYS}d")
    return seconds


def storage_at(variable: str, default: Path) -> dict[str, Any]:
    """An entry for Django's `STORAGES`: a folder, S3, or any other."""
    place = os.environ.get(variable, "").strip() or str(default)
    if place.startswith("s3://"):
        return _bucket(variable, place)
    if place.startswith("{"):
        return _spelled_out(variable, place)
    folder = Path(place.removeprefix("file://")).expanduser()
    if not folder.is_absolute():
        raise ImproperlyConfigured(
            f"{variable} must be an absolute path, s3://BUCKET/PREFIX, or a storage in JSON."
        )
    return {
        "BACKEND": "sessions_app.log.files.folder.DurableFolder",
        "OPTIONS": {"location": folder},
    }


def _bucket(variable: str, place: str) -> dict[str, Any]:
    if not (find_spec("storages") and find_spec("boto3")):
        raise ImproperlyConfigured(
            f"{variable} names S3, which needs an extra: pip install 'harness-console[s3]'."
        )
    url = urlsplit(place)
    if not url.netloc or "@" in url.netloc or ":" in url.netloc:
        raise ImproperlyConfigured(
            f"{variable} must look like s3://BUCKET/PREFIX?endpoint_url=URL. "
            "Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    options = dict(parse_qsl(url.query))
    if unknown := options.keys() - set(S3_OPTIONS):
        raise ImproperlyConfigured(
            f"{variable} has no option {min(unknown)!r}. Use {', '.join(S3_OPTIONS)}."
        )
    options |= {"bucket_name": url.netloc, "location": url.path.strip("/")}
    return {"BACKEND": "sessions_app.log.files.s3.Bucket", "OPTIONS": options}


def _spelled_out(variable: str, place: str) -> dict[str, Any]:
    try:
        storage: dict[str, Any] = json.loads(place)
        module = storage["BACKEND"].rpartition(".")[0]
        installed = find_spec(module) is not None
    except ImportError:
        installed = False
    except (ValueError, KeyError, AttributeError):
        raise ImproperlyConfigured(
            f'{variable} must look like {{"BACKEND": "package.Class", "OPTIONS": {{}}}}.'
        ) from None
    if not installed:
        raise ImproperlyConfigured(f"{variable} names {module}, which is not installed.")
    return storage
