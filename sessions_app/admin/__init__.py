"""People, groups, tokens and events in Django's admin. Every write is a call to `access`."""

from importlib import import_module

from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Group

from sessions_app.admin.events import EventAdmin
from sessions_app.admin.groups import GroupAdmin
from sessions_app.admin.tokens import TokenAdmin
from sessions_app.admin.users import UserAdmin
from sessions_app.models import EventRow, Token, User

# These apps register pages whose changes would go unaudited.
for label in ("auth", "account", "mfa", "socialaccount", "usersessions"):
    app = apps.get_app_config(label)
    import_module(f"{app.name}.admin")
    admin.site.unregister(list(filter(admin.site.is_registered, app.get_models())))

admin.site.register(User, UserAdmin)
admin.site.register(Group, GroupAdmin)
admin.site.register(Token, TokenAdmin)
admin.site.register(EventRow, EventAdmin)
