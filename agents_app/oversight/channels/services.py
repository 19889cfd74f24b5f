"""The services that a channel can reach: the fields of each, and the Apprise URL that they make."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, urlencode, urlsplit, urlunsplit

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from sessions_app.errors import Invalid, NotFound

MAX_FIELD_CHARS = 4_000

Settings = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Field:
    key: str
    label: str
    hint: str = ""
    default: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    is_required: bool = True
    is_secret: bool = False
    is_address: bool = False
    """It decides who gets the secrets, so after a change they must be entered again."""


@dataclass(frozen=True)
class Service:
    key: str
    title: str
    summary: str
    fields: tuple[Field, ...]
    url_of: Callable[[Settings], str]

    def checked(self, given: Settings) -> dict[str, str]:
        """Return a value for every field, or refuse with the label of the one at fault."""
        keys = [each.key for each in self.fields]
        if unknown := given.keys() - keys:
            raise Invalid(f"{self.title} takes {', '.join(keys)}, and not {min(unknown)[:64]!r}.")
        settings = {f.key: given.get(f.key, "").strip() or f.default for f in self.fields}
        for each in self.fields:
            value = settings[each.key]
            if each.is_required and not value:
                raise Invalid(f"{each.label}: This field is required.")
            if len(value) > MAX_FIELD_CHARS or not value.isprintable():
                raise Invalid(
                    f"{each.label}: Give one line of up to {MAX_FIELD_CHARS:,} characters."
                )
            if each.choices and value not in each.choices:
                raise Invalid(f"{each.label}: Choose one of {', '.join(each.choices)}.")
        return settings


def _slack(settings: Settings) -> str:
    if not re.match(r"https://hooks\.slack(-gov)?\.com/", settings["url"]):
        raise Invalid("Webhook URL: Expected one that starts with https://hooks.slack.com/.")
    return settings["url"]


def _email(settings: Settings) -> str:
    if not re.fullmatch(r"[A-Za-z0-9.-]+(:\d{1,5})?", server := settings["server"]):
        raise Invalid("SMTP server: Expected a host, with or without a port, as in host:587.")
    recipients = settings["to"].replace(",", " ").split()
    for label, addresses in (("From", [settings["from"]]), ("To", recipients or [""])):
        for address in addresses:
            try:
                validate_email(address)
            except ValidationError:
                raise Invalid(f"{label}: {address[:100]!r} is not an e-mail address.") from None
    if bool(settings["user"]) != bool(settings["password"]):
        raise Invalid("Give both a user name and a password, or neither.")
    if not (settings["user"] + settings["password"]).isascii():
        raise Invalid("The user name and the password may hold only ASCII characters.")
    login = ":".join(quote(settings[key], safe="") for key in ("user", "password"))
    query = {
        "smtp": server.partition(":")[0],
        "mode": settings["security"],
        "from": settings["from"],
        "to": ",".join(recipients),
    }
    return _url("mailto", f"{login}@{server}" if settings["user"] else server, "", query)


def _ntfy(settings: Settings) -> str:
    secure, host, path, _ = _web_address("Server", settings["server"])
    if path.strip("/"):
        raise Invalid("Server: Give it without a path. The topic has a field of its own.")
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", settings["topic"]):
        raise Invalid("Topic: Expected 1 to 64 letters, digits, _ or -.")
    token = {"token": settings["token"]} if settings["token"] else {}
    query = {"mode": "private", "image": "no", **token}
    return _url(f"ntfy{secure}", host, f"/{settings['topic']}", query)


def _webhook(settings: Settings) -> str:
    secure, host, path, given = _web_address("Address", settings["url"])
    # Apprise passes on a parameter that starts with -, and makes a header of one with +.
    query = {f"-{key}": value for key, value in parse_qsl(given, keep_blank_values=True)}
    if token := settings["token"].removeprefix("Bearer "):
        query["+Authorization"] = f"Bearer {token}"
    return _url(f"json{secure}", host, path, query)


def _web_address(label: str, address: str) -> tuple[str, str, str, str]:
    """Split an address into the `s` of a secure scheme, the host, the path and the query."""
    try:
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.scheme.removeprefix("http"), parts.netloc, parts.path, parts.query
    except ValueError:
        pass
    raise Invalid(f"{label}: Expected an http or https address.")


def _url(scheme: str, host: str, path: str, query: Settings) -> str:
    return urlunsplit((scheme, host, path, urlencode(query, quote_via=quote), ""))


_SLACK = (
    Field(
        "url",
        "Webhook URL",
        "From Incoming Webhooks, in the settings of a Slack app. It decides the Slack channel.",
        is_secret=True,
    ),
)
_EMAIL = (
    Field("to", "To", "One address, or several with commas between them"),
    Field("from", "From"),
    Field("server", "SMTP server", "Such as `smtp.example.com:587`", is_address=True),
    Field(
        "security",
        "Encryption",
        default="starttls",
        choices={"starttls": "STARTTLS (port 587)", "ssl": "TLS (port 465)", "insecure": "None"},
        is_address=True,
    ),
    Field("user", "User name", is_required=False),
    Field("password", "Password", is_required=False, is_secret=True),
)
_NTFY = (
    Field("server", "Server", default="https://ntfy.sh", is_address=True),
    Field(
        "topic", "Topic", "On a public server anyone who guesses it can read it, so make it long."
    ),
    Field("token", "Access token", is_required=False, is_secret=True),
)
_WEBHOOK = (
    Field(
        "url",
        "Address",
        "Gets a POST of JSON with `title`, `message` and `type`.",
        is_secret=True,
        is_address=True,
    ),
    Field("token", "Bearer token", is_required=False, is_secret=True),
)
_APPRISE = (
    Field(
        "url",
        "Apprise URL",
        "Such as `pagerduty://KEY@API_KEY` or `tgram://BOT_TOKEN/CHAT`.",
        is_secret=True,
    ),
)
SERVICES = {
    service.key: service
    for service in (
        Service("slack", "Slack", "An incoming webhook", _SLACK, _slack),
        Service("email", "E-mail", "Through your SMTP server", _EMAIL, _email),
        Service("ntfy", "ntfy", "A push to your phone", _NTFY, _ntfy),
        Service("webhook", "Webhook", "JSON to your own address", _WEBHOOK, _webhook),
        Service("apprise", "Apprise URL", "PagerDuty and many more", _APPRISE, lambda s: s["url"]),
    )
}


def find_service(key: str) -> Service:
    if key not in SERVICES:
        raise NotFound(f"There is no service {key[:64]!r}. Known: {', '.join(SERVICES)}.")
    return SERVICES[key]
