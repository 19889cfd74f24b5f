import pytest
from django.core.exceptions import ImproperlyConfigured

from sessions_app.access.event_types import needed_for
from sessions_app.access.policy import Principal
from sessions_app.context.derive import derive_messages
from sessions_app.errors import Invalid
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.log.preview import preview
from sessions_app.log.read import get_event
from sessions_app.log.registry import PAYLOAD_TYPES, Payload, register
from sessions_app.log.verify import first_fault
from sessions_app.models import Role


class Deployed(Payload):
    event_type = "DEPLOYED"
    postable = frozenset({"service"})

    service: str

    def note(self):
        return f"{self.service} was deployed."


@pytest.fixture(autouse=True)
def registered():
    register(Deployed)
    yield
    PAYLOAD_TYPES.pop("DEPLOYED", None)


def test_a_new_type_is_validated_stored_and_projected(session, api):
    def post(payload, expect):
        event = {"event_type": "DEPLOYED", "payload": payload}
        return api.post("/sessions/notes/events", {"events": [event]}, expect)

    post({"service": "billing"}, 200)

    assert "events[0].payload.service" in post({"service": 5}, 422)["detail"]
    assert derive_messages(session) == [{"role": "user", "content": "billing was deployed."}]


def test_a_new_type_says_what_it_draws_on_and_how_it_is_previewed(session):
    class Quoting(Deployed):
        draws_on = ("TOOL_STARTED",)
        searchable = True

        def preview_text(self):
            return self.service.upper()

        @classmethod
        def also_draws_on(cls, data):
            return ("USER_MSG",) if data["service"] == "chat" else ()

    PAYLOAD_TYPES["DEPLOYED"] = Quoting
    events = append(session, Quoting(service="billing"), Quoting(service="chat"))
    reader = Principal("user:a", Role.VIEWER, readable=needed_for("DEPLOYED"))

    assert reader.readable == {"DEPLOYED", "TOOL_STARTED", "TOOL_CALL"}
    assert [preview(event) for event in reader.visible(session, events)] == ["BILLING", "Hidden"]
    assert "DEPLOYED" not in reader.searchable


def test_an_event_whose_app_is_gone_is_kept_but_left_out_of_the_context(session, api):
    append(session, Deployed(service="billing"), UserMsg(text="Hello"))
    del PAYLOAD_TYPES["DEPLOYED"]

    assert api.get("/sessions/notes/events")["events"][0]["payload"] == {"service": "billing"}
    assert derive_messages(session) == [{"role": "user", "content": "Hello"}]
    assert first_fault(session) is None
    with pytest.raises(Invalid, match="not registered"):
        append(session, Deployed(service="again"))


def test_an_older_version_of_a_payload_is_upgraded_when_read(session):
    class DeployedMany(Payload):
        event_type = "DEPLOYED"
        version = 2

        services: list[str]

        @classmethod
        def upgrade(cls, data, version):
            return {"services": [data["service"]]}

    append(session, Deployed(service="billing"))
    PAYLOAD_TYPES["DEPLOYED"] = DeployedMany

    assert get_event(session, 1).body == DeployedMany(services=["billing"])


def test_a_name_cannot_be_registered_twice():
    class Impostor(Payload):
        event_type = "FEEDBACK"

    with pytest.raises(ImproperlyConfigured, match="twice"):
        register(Impostor)
