"""The settings of single sign-on."""

from django.http import HttpRequest
from ninja import Router, Status
from pydantic import ConfigDict, Field

from sessions_app.access import sso
from sessions_app.api.people import admin_behind

router = Router(tags=["people"])


class SingleSignOnChange(sso.Settings):
    model_config = ConfigDict(title="SingleSignOnChange")

    client_secret: str | None = Field(
        None, max_length=2000, exclude=True, description="Leave it out to keep the stored one."
    )


@router.get("/single-sign-on", response=sso.Settings)
def get_settings(request: HttpRequest) -> sso.Settings:
    """The OpenID Connect provider, and whom it may let in."""
    admin_behind(request)
    return sso.Settings.model_validate(sso.required())


@router.put("/single-sign-on", response=sso.Settings)
def put_settings(request: HttpRequest, body: SingleSignOnChange) -> sso.Settings:
    """Set up single sign-on, or replace its settings. The issuer must answer."""
    from sessions_app.access.openid import save_settings

    saved = save_settings(body, body.client_secret, actor=admin_behind(request))
    return sso.Settings.model_validate(saved)


@router.delete("/single-sign-on", response={204: None})
def remove_settings(request: HttpRequest) -> Status[None]:
    """Turn single sign-on off."""
    sso.remove(actor=admin_behind(request))
    return Status(204, None)
