"""The event types that every session can hold."""

from sessions_app.log.payloads.conversation import (
    AssistantMsg,
    Feedback,
    Image,
    Notice,
    Observation,
    OrderRetired,
    PicturesDropped,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.payloads.frame import (
    CHECKPOINT,
    Checkpoint,
    Instructions,
    Reset,
    State,
    Summary,
    SummaryRequested,
)
from sessions_app.log.payloads.records import (
    REDACTION,
    ModelCall,
    Redacted,
    RunEnded,
    SystemAction,
    Verdict,
    WarningRaised,
)

__all__ = [
    "CHECKPOINT",
    "REDACTION",
    "AssistantMsg",
    "Checkpoint",
    "Feedback",
    "Image",
    "Instructions",
    "ModelCall",
    "Notice",
    "Observation",
    "OrderRetired",
    "PicturesDropped",
    "Redacted",
    "Reset",
    "RunEnded",
    "State",
    "Summary",
    "SummaryRequested",
    "SystemAction",
    "ToolCall",
    "ToolResult",
    "UserMsg",
    "Verdict",
    "WarningRaised",
]
