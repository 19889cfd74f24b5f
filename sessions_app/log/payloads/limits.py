"""How large a context and its parts may be."""

from typing import Self

from pydantic import Field, model_validator

from sessions_app.values import Value

_SHARES_OF_THE_CAP = ("summarize_at", "keep_recent", "order_tokens", "state_tokens")


class Limits(Value):
    max_tokens: int = Field(30_000, ge=200, le=2_000_000)
    summarize_at: int = Field(25_000, ge=1)
    keep_recent: int = Field(10_000, ge=0)
    tool_result_chars: int = Field(1_000, ge=50, le=1_000_000)
    order_tokens: int = Field(2_000, ge=0, le=10_000)
    state_tokens: int = Field(2_000, ge=0, le=10_000)

    @model_validator(mode="before")
    @classmethod
    def _defaults_follow_the_given_numbers(cls, data: object) -> object:
        if not isinstance(data, dict) or not all(type(value) is int for value in data.values()):
            return data
        cap = data.get("max_tokens", 30_000)
        threshold = data.get("summarize_at", cap * 5 // 6)
        allowance = min(2_000, cap // 8)
        return {
            "summarize_at": threshold,
            "keep_recent": threshold * 2 // 5,
            "order_tokens": allowance,
            "state_tokens": allowance,
        } | data

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.keep_recent < self.summarize_at <= self.max_tokens:
            raise ValueError(
                f"keep_recent ({self.keep_recent}) must be below summarize_at "
                f"({self.summarize_at}), and that at most max_tokens ({self.max_tokens})"
            )
        return self

    @property
    def message_tokens(self) -> int:
        """Any one message is clipped to this, so that no message can crowd out the rest."""
        return self.max_tokens // 3

    @property
    def summary_tokens(self) -> int:
        return self.max_tokens // 6

    def within(self, room: int | None) -> "Limits":
        """Scale down to a model that has only `room` tokens for a request."""
        if room is None or room >= self.max_tokens:
            return self
        cap = max(room, 200)
        scaled = {name: getattr(self, name) * cap // self.max_tokens for name in _SHARES_OF_THE_CAP}
        scaled["summarize_at"] = max(scaled["summarize_at"], scaled["keep_recent"] + 1)
        return Limits(max_tokens=cap, tool_result_chars=self.tool_result_chars, **scaled)
