"""The agent file as a whole: its models and its agents."""

from pydantic import Field, field_validator

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.fields import Name, has_null
from sessions_app.llm.spec import ModelSpec
from sessions_app.values import JsonObject, Value


class ModelEntry(ModelSpec):
    api_key: str | None = Field(None, repr=False, max_length=8000)

    @field_validator("extra_body")
    @classmethod
    def _fits_in_a_file(cls, extra: JsonObject) -> JsonObject:
        if has_null(extra):
            raise ValueError("cannot hold a null, which an agent file has no way to write")
        return extra

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(**self.model_dump(exclude_unset=True, exclude={"api_key"}))


class AgentFile(Value):
    models: dict[Name, ModelEntry] = {}
    agents: dict[Name, AgentDefinition] = {}
