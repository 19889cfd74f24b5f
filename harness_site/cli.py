"""The `harness` command."""

import gc
import os
import sys
from importlib.metadata import version

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, get_commands, load_command_class

APPS = ("harness_site", "agents_app", "memory_app", "sessions_app")
COLLECT_AFTER = 20_000
"""New objects between garbage collections. Python's default would rescan each context often."""


def main() -> None:
    # Not setdefault: a shell that works on another Django project may have this set.
    os.environ["DJANGO_SETTINGS_MODULE"] = "harness_site.settings"
    # Importing makes a great many objects and no garbage, so collecting it only costs time.
    gc.disable()
    try:
        django.setup()
    except (ImproperlyConfigured, ValueError, OSError) as error:
        sys.exit(f"The console cannot start: {error}")
    gc.freeze()
    gc.set_threshold(COLLECT_AFTER)
    gc.enable()

    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(_overview())
    elif sys.argv[1:] == ["--version"]:
        print(version("harness-console"))
    else:
        execute_from_command_line(["harness", *sys.argv[1:]])


def _overview() -> str:
    commands = sorted((name, app) for name, app in get_commands().items() if app in APPS)
    lines = [f"  {name:<9}{load_command_class(app, name).help}" for name, app in commands]
    return "\n".join(["Usage: harness COMMAND [--help]", "", *lines])
