"""Routes that list, save, test and remove channels. They are for admins, and show no secret."""

from datetime import datetime

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.access import administrator
from agents_app.models import Channel
from agents_app.oversight.channels import store
from agents_app.oversight.channels.services import SERVICES, find_service
from sessions_app.api.forms import Body

router = Router(tags=["notifications"])


class ServedChannel(BaseModel):
    name: str
    service: str
    settings: dict[str, str] = Field(description="Without the secrets.")
    default: bool
    agents: list[str] = Field(description="Those that name it.")
    last_delivery_at: datetime | None = Field(description="Whether or not it succeeded.")
    last_error: str | None

    @classmethod
    def of(cls, channel: Channel) -> "ServedChannel":
        shown = {each.key for each in SERVICES[channel.service].fields if not each.is_secret}
        return cls(
            name=channel.name,
            service=channel.service,
            settings={k: value for k, value in store.settings_of(channel).items() if k in shown},
            default=channel.is_default,
            agents=store.agents_using(channel),
            last_delivery_at=channel.last_delivery_at,
            last_error=channel.last_error or None,
        )


class ServedChannels(BaseModel):
    channels: list[ServedChannel]


class NewChannel(Body):
    service: str = Field(description=f"One of {', '.join(SERVICES)}.")
    settings: dict[str, str] = Field(description="A secret that is left out is kept.")
    default: bool = False


@router.get("/channels", response=ServedChannels)
def list_channels(request: HttpRequest) -> ServedChannels:
    administrator(request)
    return ServedChannels(channels=[ServedChannel.of(each) for each in store.all_channels()])


@router.put("/channels/{name}", response=ServedChannel)
def put_channel(request: HttpRequest, name: str, body: NewChannel) -> ServedChannel:
    actor = administrator(request).actor
    service = find_service(body.service)
    saved = store.save_channel(name, service, body.settings, is_default=body.default, actor=actor)
    return ServedChannel.of(saved)


@router.delete("/channels/{name}", response=ServedChannels)
def delete_channel(request: HttpRequest, name: str) -> ServedChannels:
    """Refused while an agent names it. Returns the channels that are left."""
    actor = administrator(request).actor
    store.remove_channel(store.find_channel(name), actor=actor)
    return list_channels(request)


@router.post("/channels/{name}/test", response=ServedChannel)
def test_channel(request: HttpRequest, name: str) -> ServedChannel:
    """Sends a message. Answers 502 if it was not delivered."""
    actor = administrator(request).actor
    store.try_stored(store.find_channel(name), actor=actor)
    return ServedChannel.of(store.find_channel(name))
