"""The ways in which a model call fails, sorted by what the caller should do next."""


class ModelError(Exception):
    """The call failed for good. The message is a sentence for the operator."""

    retries = 0


class ContextOverflow(ModelError):
    """The request was too long for the model: compact, then try again."""


class AccessRefused(ModelError):
    """A bad key or an exhausted quota: no call will succeed until a person acts."""
