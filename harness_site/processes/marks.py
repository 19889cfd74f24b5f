"""Tells whether two processes have the same secret key and stores, without showing either."""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress

from django.conf import settings
from django.utils.crypto import salted_hmac

from harness_site.models import Process
from sessions_app.errors import Conflict
from sessions_app.log.files.stores import STORES, Store, Unreachable
from sessions_app.values import dumps

MARK_FILE = ".mark"
"""A path does not tell: hosts have different folders at one path, and one folder at several."""

_DIFFERENCES = {
    "key": "has another secret key than {other}. Give every process the same HARNESS_SECRET_KEY",
    "blobs": "does not see the blobs of {other}. Set HARNESS_BLOBS_URL to a folder or a bucket "
    "that every process shares",
    "archive": "does not see the archive of {other}. Set HARNESS_ARCHIVE_URL to a folder or a "
    "bucket that every process shares",
}


def marks(*, marking: bool) -> dict[str, str]:
    """Fingerprint this process's secret key and each store that it can reach.

    With `marking`, a folder that has no mark file gets one.
    """
    found = {"key": salted_hmac("process-marks", "", algorithm="sha256").hexdigest()}
    for alias, store in STORES.items():
        with suppress(Unreachable):
            found[alias] = _mark_of(store, marking)
    return found


def require_same_marks(ours: Mapping[str, str], others: Iterable[Process]) -> None:
    for other in others:
        for name, mark in ours.items():
            if other.marks.get(name, mark) != mark:
                raise Conflict(
                    f"This process {_DIFFERENCES[name].format(other=other)}.",
                    code="process_mismatch",
                )


def _mark_of(store: Store, marking: bool) -> str:
    if store.folder is None:
        options = settings.STORAGES[store.alias].get("OPTIONS", {})
        return dumps([options.get(name, "") for name in ("bucket_name", "location")])
    if marking and not store.exists(MARK_FILE):
        store.write(MARK_FILE, secrets.token_hex(16).encode())
    return (store.read(MARK_FILE) or b"").decode(errors="replace")
