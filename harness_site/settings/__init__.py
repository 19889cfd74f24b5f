"""Django settings, read from HARNESS_* environment variables: one module for each concern."""

# ruff: noqa: F403
from harness_site.settings.access import *
from harness_site.settings.limits import *
from harness_site.settings.masking import *
from harness_site.settings.memory import *
from harness_site.settings.site import *
from harness_site.settings.storage import *
from harness_site.settings.work import *
