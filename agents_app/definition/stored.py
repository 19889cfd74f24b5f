"""A definition as it is kept in the database: JSON, with any credential in it encrypted."""

from functools import lru_cache

from agents_app.definition.agent import AgentDefinition
from sessions_app.masking import vault


def dump_definition(definition: AgentDefinition) -> str:
    return vault.seal(definition)


@lru_cache(maxsize=1024)
def load_definition(stored: str) -> AgentDefinition:
    return AgentDefinition.model_validate(vault.unseal(stored))
