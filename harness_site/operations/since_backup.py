"""After a restore, repeats the redactions and revocations of the database that it replaced.

That database may be damaged or of another release, so it is read with plain SQL.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib.sessions.models import Session as StoredSignIn

from harness_site.models import Redaction
from harness_site.redaction.actions import apply_plan, attempted, expire, forget
from harness_site.redaction.places import Place
from harness_site.redaction.plan import plan_again
from memory_app.erasure import erase_scope
from memory_app.models import Memory, Scope
from sessions_app.access.tokens import revoke_token
from sessions_app.access.users import change_user
from sessions_app.errors import Refusal
from sessions_app.log.other_database import hash_in, payloads_in
from sessions_app.log.read import hash_at
from sessions_app.management.base import COMMAND_LINE
from sessions_app.models import AUDIT_LOG, Role, Session, SignInLink, Token, User

_RISING = (Role.VIEWER, Role.OPERATOR, Role.ADMIN)
_WAYS_IN: dict[str, Any] = {
    "sign-ins": StoredSignIn,
    "sign-in links": SignInLink,
    "passkeys": Authenticator,
    "connections to single sign-on": SocialAccount,
}


def repeat_removals(replaced: Path) -> Iterator[str]:
    """Yield a sentence for each thing that was done again, or could not be.

    Begin before anything else is written, since it goes by where the restored logs end.
    """
    with closing(sqlite3.connect(replaced)) as old:
        old.row_factory = sqlite3.Row
        try:
            witness = Session.with_audit_log.filter(last_seq__gt=0).order_by("pk")
            audited = witness.filter(name=AUDIT_LOG).first()
            is_ancestor = _continues(old, audited or witness.first())
            yield from _groups(old, audited.last_seq if audited and is_ancestor else 0)
            yield from _tokens(old)
            yield from _people(old)
            if is_ancestor:
                yield from _credentials(old)
            yield from _redactions(old, is_ancestor)
        except sqlite3.DatabaseError as error:
            yield (
                f"Not repeated: the earlier database cannot be read ({error}). What was redacted "
                "or revoked since the backup may be back."
            )


def _continues(old: sqlite3.Connection, session: Session | None) -> bool:
    """Whether the old database grew out of the backup. Only then do its keys mean the same."""
    if session is None:
        return False
    return hash_in(old, session.pk, session.last_seq) == hash_at(session, session.last_seq)


def _groups(old: sqlite3.Connection, after: int) -> Iterator[str]:
    for entry in payloads_in(old, AUDIT_LOG, after):
        action = entry.get("action", "")
        regrouped = action == "user.changed" and "groups" in entry.get("details", {})
        if regrouped or action.startswith("group."):
            yield f"Not repeated: {action} {entry.get('subject')}. Check who may read what."
        elif action.startswith("sso."):
            yield f"Not repeated: {action} {entry.get('subject')}. Check who may sign in."


def _tokens(old: sqlite3.Connection) -> Iterator[str]:
    query = f"SELECT secret_hash FROM {Token._meta.db_table} WHERE revoked_at IS NOT NULL"
    revoked = {row["secret_hash"] for row in old.execute(query)}
    for token in Token.objects.filter(revoked_at=None):
        if token.secret_hash in revoked:
            revoke_token(token.name, actor=COMMAND_LINE)
            yield f"Revoked the token {token.name} again."


def _people(old: sqlite3.Connection) -> Iterator[str]:
    for row in old.execute(f'SELECT username, role, is_active FROM "{User._meta.db_table}"'):
        if user := User.objects.filter(username=row["username"], is_active=True).first():
            role = min(Role(user.role), Role(row["role"]), key=_RISING.index)
            if role != user.role or not row["is_active"]:
                what = str(role) if row["is_active"] else "inactive"
                try:
                    active = bool(row["is_active"])
                    change_user(user.username, actor=COMMAND_LINE, role=role, active=active)
                    yield f"Made {user.username} {what} again."
                except Refusal as refusal:
                    yield f"Not repeated: making {user.username} {what}. {refusal}"


def _credentials(old: sqlite3.Connection) -> Iterator[str]:
    """Keep each person's latest password, and remove the ways in that had been removed."""
    for row in old.execute(f'SELECT username, password FROM "{User._meta.db_table}"'):
        person = User.objects.filter(username=row["username"], is_active=True)
        if person.exclude(password=row["password"]).update(password=row["password"]):
            yield f"Kept the latest password of {row['username']}."

    tables = {row["name"] for row in old.execute("SELECT name FROM sqlite_master")}
    for what, model in _WAYS_IN.items():
        if (table := model._meta.db_table) in tables:
            kept = {row[0] for row in old.execute(f"SELECT {model._meta.pk.column} FROM {table}")}
            gone = [each for each in model.objects.all() if each.pk not in kept]
            for each in gone:
                each.delete()
            if gone:
                yield f"Removed again: {len(gone)} of the backup's {what}."


def _redactions(old: sqlite3.Connection, is_ancestor: bool) -> Iterator[str]:
    known = set(Redaction.objects.values_list("pk", flat=True)) if is_ancestor else set()
    for row in old.execute(f"SELECT * FROM {Redaction._meta.db_table} ORDER BY id").fetchall():
        name = f"redaction {row['id']} of {row['created_at'][:16]} ({row['reason'] or 'no reason'})"
        if not is_ancestor:
            yield f"Not repeated: {name}, since the backup is not of that data's past."
        elif row["id"] not in known:
            try:
                done = list(_repeat(old, dict(row)))
            except Refusal as refusal:
                yield f"Not repeated: {name}. {refusal}"
                continue
            for each in done:
                rest = "" if each.finished_at else f" It is not finished. {each.problem}"
                yield f"Repeated {name}: {each.extent}.{rest}"


def _repeat(old: sqlite3.Connection, row: dict[str, str]) -> Iterator[Redaction]:
    links = Redaction.sessions.through._meta.db_table
    ids = old.execute(f"SELECT session_id FROM {links} WHERE redaction_id = ?", (row["id"],))
    sessions = [each for (pk,) in ids.fetchall() for each in Session.objects.filter(pk=pk)]
    if row["forgets"]:
        for user in sorted({session.user for session in sessions} - {""}):
            yield forget(f"user:{user}", actor=COMMAND_LINE, reason=row["reason"])
    elif sessions:
        yield attempted(expire(sessions, actor=COMMAND_LINE, reason=row["reason"]))

    events, memories, revisions = (
        json.loads(row.get(column, "[]")) for column in ("events", "memories", "revisions")
    )
    plan = plan_again(map(Place._make, events), memories, revisions)
    scopes = {Memory.objects.get(pk=pk).scope_id for pk in plan.memories if row["forgets"]}
    if plan.has_work:
        yield apply_plan(plan, actor=COMMAND_LINE, reason=row["reason"])
    # A user who had no session yet is named only by their scope.
    for scope in Scope.objects.filter(pk__in=scopes, name__startswith="user:"):
        if not Memory.objects.filter(scope=scope).exists():
            erase_scope(scope.name)
