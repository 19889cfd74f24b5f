"""Sends one message to one Apprise URL. Apprise is slow to import, so the first use loads it."""

from sessions_app.errors import Forbidden, Invalid, Refusal
from sessions_app.log.token_count import clip
from sessions_app.masking.mask import mask_text

_NAMING_A_FILE = {"template", "keyfile", "subfile", "pgpkey", "pgppub", "pgpprv"}
_ON_THIS_MACHINE = {
    *("blink1", "dbus", "gio", "glib", "gnome", "kde", "macosx", "qt", "syslog", "windows")
}


class Undelivered(Refusal):
    status = 502


def check_url(url: str) -> None:
    """Refuse a URL that Apprise cannot use, or that only someone with a shell may give."""
    import apprise
    from apprise.plugins import url_to_dict

    parts = url_to_dict(url) or {}
    if parts.get("schema") in _ON_THIS_MACHINE or _NAMING_A_FILE & parts.get("qsd", {}).keys():
        raise Forbidden(
            "This URL would use a file or a device of the console's server. Give it in the "
            "variable that an agent's `notify_env` names.",
            code="shell_required",
        )
    if not parts or apprise.Apprise.instantiate(url) is None:
        raise Invalid("Apprise does not understand this address. Check it against its service.")


def send_to(url: str, title: str, body: str) -> None:
    """Send a message whose last line is a link."""
    import apprise

    service = url.partition("://")[0][:20] if "://" in url else "unknown"
    sender = apprise.Apprise()
    if not sender.add(url):
        raise Undelivered(f"Apprise does not understand the {service} address.")
    # Cut from the middle, since the link comes last, and a service refuses or cuts what is longer.
    room = min(server.body_maxlen for server in sender) - len(title) - 10
    words, _, link = mask_text(body).rpartition("\n")
    body = f"{clip(words, room - len(link), ' […] ')}\n{link}"
    result = sender.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT)
    if not result:
        cause = mask_text(next((entry.message for entry in result.logs()), ""))[:300]
        raise Undelivered(f"The notification was not delivered. {cause}".strip())
