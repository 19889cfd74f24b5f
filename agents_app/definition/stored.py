"""A definition as it is kept in the database: JSON, with any credential in it encrypted."""

from functools import lru_cache

from agents_app.definition.agent import AgentDefinition
from sessions_app.masking import vault


def dump_definition(definition: AgentDefinition, replacing: str = "") -> str:
    return vault.seal(definition, replacing)


@lru_cache(maxsize=1024)
def load_definition(stored: str) -> AgentDefinition:
    """A secret that another secret key encrypted comes back as a mask, so that pages open."""
    return AgentDefinition.model_validate(vault.unseal_or_mask(stored))


@lru_cache(maxsize=1024)
def lost_secrets_in(stored: str) -> tuple[vault.Place, ...]:
    return tuple(vault.lost_in(vault.unseal_or_mask(stored)))
