"""The product's settings, on a throwaway data folder."""

import atexit
import os
import shutil
import tempfile

_home = tempfile.mkdtemp(prefix="harness-test-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)

# Whoever runs the tests may have a real console configured; the tests must not touch it.
for _name in [name for name in os.environ if name.startswith("HARNESS_")]:
    del os.environ[_name]
os.environ["HARNESS_HOME"] = _home
os.environ["HARNESS_EMBEDDINGS"] = "none"
os.environ["HARNESS_DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")

from harness_site.settings import *  # noqa: E402, F403
from harness_site.settings import DATABASES  # noqa: E402

# The real one is slow on purpose. Tests that start a console use it.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

if not os.environ["HARNESS_DATABASE_URL"]:
    # Waiting for the disk guards against power cuts, which no test in this process can stage.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
    DATABASES["default"]["TEST"] = {"NAME": f"{_home}/test.sqlite3"}
