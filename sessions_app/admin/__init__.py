"""People, groups, tokens and events in Django's admin. Every write is a call to `access`."""

from importlib import import_module

from django.contrib import admin
from django.contrib.auth.models import Group

from sessions_app.admin.events import EventAdmin
from sessions_app.admin.groups import GroupAdmin
from sessions_app.admin.tokens import TokenAdmin
from sessions_app.admin.users import UserAdmin
from sessions_app.models import EventRow, Token, User

import_module("django.contrib.auth.admin")  # It registers a page for groups, which ours replaces.
admin.site.unregister(Group)

admin.site.register(User, UserAdmin)
admin.site.register(Group, GroupAdmin)
admin.site.register(Token, TokenAdmin)
admin.site.register(EventRow, EventAdmin)
