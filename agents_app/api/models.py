"""Routes that list, connect, test and remove models. They are for admins, and show no secret."""

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.access import administrator
from agents_app.setup.checkup import CheckupReport, check_model
from agents_app.setup.connecting import (
    model_names,
    remove_model,
    revision_of,
    save_model,
    trial_connection,
)
from agents_app.setup.model_list import offered_models
from agents_app.setup.presets import preset_at
from agents_app.setup.tables import shown_model
from sessions_app.api.forms import Body
from sessions_app.errors import Invalid, ModelError
from sessions_app.masking.mask import mask_text
from sessions_app.values import JsonObject

router = Router(tags=["set-up"])


class ServedModel(BaseModel):
    name: str
    revision: str
    settings: JsonObject = Field(description="Its table in an agent file, with secrets masked.")

    @classmethod
    def of(cls, name: str) -> "ServedModel":
        return cls(name=name, settings=shown_model(name), revision=revision_of(name))


class ServedModels(BaseModel):
    models: list[ServedModel]


class NewModel(Body):
    settings: JsonObject
    revision: str | None = Field(None, description="Refuse if the model has changed since this.")


class TrialModel(Body):
    settings: JsonObject | None = Field(None, description="Try these in place of what is stored.")


class Offered(BaseModel):
    models: list[str]


@router.get("/models", response=ServedModels)
def list_models(request: HttpRequest) -> ServedModels:
    administrator(request)
    return ServedModels(models=[ServedModel.of(name) for name in model_names()])


@router.put("/models/{name}", response=ServedModel)
def put_model(request: HttpRequest, name: str, body: NewModel) -> ServedModel:
    save_model(name, body.settings, seen=body.revision, actor=administrator(request).actor)
    return ServedModel.of(name)


@router.delete("/models/{name}", response=ServedModels)
def delete_model(request: HttpRequest, name: str) -> ServedModels:
    """Refused while an agent or a fork uses it. Returns the models that are left."""
    remove_model(name, actor=administrator(request).actor)
    return list_models(request)


@router.post("/models/{name}/test", response=CheckupReport)
def test_model(request: HttpRequest, name: str, body: TrialModel) -> CheckupReport:
    """Checks tool calling and the context window, with up to three requests. Nothing is saved."""
    actor = administrator(request).actor
    connection = trial_connection(name, body.settings or shown_model(name))
    return check_model(connection, preset_at(connection.spec), actor=actor)


@router.post("/models/{name}/offered", response=Offered)
def list_offered(request: HttpRequest, name: str, body: TrialModel) -> Offered:
    """The server's own list of models."""
    administrator(request)
    connection = trial_connection(name, {"model": "-"} | (body.settings or shown_model(name)))
    try:
        return Offered(models=offered_models(connection))
    except ModelError as error:
        raise Invalid(mask_text(str(error))) from None
