"""The tables of the log, of access, and of background work."""

from sessions_app.models.access import AnsweredRequest, Role, SignInLink, Token, User
from sessions_app.models.connections import ModelConnection
from sessions_app.models.files import Blob, Leftover, Segment
from sessions_app.models.log import AUDIT_LOG, BlobReference, EventRow, Session
from sessions_app.models.review import SessionLabel, SessionStats
from sessions_app.models.sign_ins import SignInFailures, SingleSignOn
from sessions_app.models.work import Job, Leased, Work

__all__ = [
    "AUDIT_LOG",
    "AnsweredRequest",
    "Blob",
    "BlobReference",
    "EventRow",
    "Job",
    "Leased",
    "Leftover",
    "ModelConnection",
    "Role",
    "Segment",
    "Session",
    "SessionLabel",
    "SessionStats",
    "SignInFailures",
    "SignInLink",
    "SingleSignOn",
    "Token",
    "User",
    "Work",
]
