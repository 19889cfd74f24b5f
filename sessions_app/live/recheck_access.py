"""Looks up the user of a session cookie, and rechecks many open sockets' access at once."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.models import Session as StoredSignIn
from django.db import connection
from django.http import HttpRequest
from django.utils import timezone

from sessions_app.access.policy import Principal
from sessions_app.errors import Forbidden
from sessions_app.models import User

_SIGN_INS = f"""
    SELECT session_key, session_data FROM {StoredSignIn._meta.db_table}
    WHERE expire_date > %s AND session_key IN ({{}})
"""
_RIGHTS = f"""
    SELECT person.id, password, is_active, role, member.group_id, permission_id
    FROM "{User._meta.db_table}" AS person
    LEFT JOIN {User.groups.through._meta.db_table} AS member ON member.user_id = person.id
    LEFT JOIN auth_group_permissions AS granted ON granted.group_id = member.group_id
    WHERE person.id IN ({{}})
"""


@dataclass(eq=False)
class SignIn:
    cookie: str
    user_id: int
    principal: Principal
    _grounds: object = None
    """The rows that decided its access when that was last checked."""

    @classmethod
    def of(cls, cookie: str) -> "SignIn":
        request = HttpRequest()
        request.session = import_module(settings.SESSION_ENGINE).SessionStore(cookie)
        user = auth.get_user(request)
        if not isinstance(user, User):
            raise Forbidden("Nobody is signed in.", code="not_signed_in")
        return cls(cookie, user.pk, Principal.of(user))

    def confirm(self, grounds: "AccessSnapshot") -> None:
        """Refuse if they have signed out or their rights differ, looking only if a row changed."""
        if (now := grounds.of(self)) != self._grounds:
            if SignIn.of(self.cookie).principal != self.principal:
                raise Forbidden(
                    "The page was drawn for other rights than its reader has now.",
                    code="access_changed",
                )
            self._grounds = now


class AccessSnapshot:
    """Every row that decides whether these people are signed in, and what they may read."""

    def __init__(self, sign_ins: Collection[SignIn]) -> None:
        marks = ", ".join(["%s"] * len(sign_ins))
        now = connection.ops.adapt_datetimefield_value(timezone.now())
        self._rights: dict[int, set[object]] = defaultdict(set)
        with connection.cursor() as cursor:
            cursor.execute(_SIGN_INS.format(marks), [now, *(each.cookie for each in sign_ins)])
            self._stored = dict(cursor.fetchall())
            cursor.execute(_RIGHTS.format(marks), [each.user_id for each in sign_ins])
            for row in cursor.fetchall():
                self._rights[row[0]].add(row)

    def of(self, sign_in: SignIn) -> object:
        return self._stored.get(sign_in.cookie), self._rights[sign_in.user_id]
