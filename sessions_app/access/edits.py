"""Keeps an edit of someone's rights from undoing another that its maker never saw."""

from collections.abc import Mapping
from typing import Any

from sessions_app.errors import Conflict


def require_as_seen(
    name: str, *, seen: Mapping[str, Any], now: Mapping[str, Any], wanted: Mapping[str, Any]
) -> None:
    """Refuse if a value that was `seen` has since become something other than what is `wanted`."""
    for key, was in seen.items():
        if now[key] not in (was, wanted[key]):
            value = ", ".join(now[key]) or "none" if isinstance(now[key], list) else now[key]
            raise Conflict(
                f"Someone has changed the {key} of {name} meanwhile, to: {value}. Nothing was "
                "saved. Save again to replace that with what you chose.",
                code="edit_conflict",
            )
