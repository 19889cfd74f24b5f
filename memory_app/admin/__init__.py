"""Curation of memories in Django's admin. Every write here is a call to `store`."""

from django.contrib import admin

from memory_app.admin.entities import EntityAdmin
from memory_app.admin.memories import MemoryAdmin
from memory_app.models import Entity, Memory

admin.site.register(Memory, MemoryAdmin)
admin.site.register(Entity, EntityAdmin)
