"""The tables of agents, their runs, their oversight, the gateway and analytics."""

from agents_app.models.agents import Agent, Version
from agents_app.models.analytics import Rollup, RollupCursor
from agents_app.models.gateway import HeldRequest, Waypoint
from agents_app.models.notifications import Channel, OutgoingText
from agents_app.models.oauth import OAuthValue
from agents_app.models.oversight import Alert, Approval, Spend
from agents_app.models.rehearsal import Case, Comparison, Rehearsal
from agents_app.models.review import Finding, MonitorCursor, MonitorRecord
from agents_app.models.runs import Run, Watch
from agents_app.models.webhooks import Delivery

__all__ = [
    "Agent",
    "Alert",
    "Approval",
    "Case",
    "Channel",
    "Comparison",
    "Delivery",
    "Finding",
    "HeldRequest",
    "MonitorCursor",
    "MonitorRecord",
    "OAuthValue",
    "OutgoingText",
    "Rehearsal",
    "Rollup",
    "RollupCursor",
    "Run",
    "Spend",
    "Version",
    "Watch",
    "Waypoint",
]
