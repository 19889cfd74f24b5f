"""The ways in which a model call fails, sorted by what the caller should do next."""

from sessions_app.errors import ModelError


class ContextOverflow(ModelError):
    """The request was too long for the model: compact, then try again."""

    blames_request = True

    def __init__(self, message: str = "", window: int | None = None) -> None:
        super().__init__(message)
        self.window = window
        """The model's context window in tokens, if the server stated it."""


class PicturesRefused(ModelError):
    """The server cannot read a picture in the request: leave the pictures out, then try again."""


class SealsRefused(ModelError):
    """The server refuses signed or encrypted reasoning: leave it out, then try again."""

    blames_request = True


class AccessRefused(ModelError):
    """A bad key or an exhausted quota: no call will succeed until a person acts."""


class QuotaSpent(AccessRefused):
    """The account's credit, quota or monthly cap is used up."""

    is_outage = True


class TransientError(ModelError):
    """Another attempt may succeed. The client retries, and its callers never see this class."""

    is_outage = True

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
