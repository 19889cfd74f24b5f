"""Fixtures for every test: a real database that starts empty, a scripted model, and the console."""

import gc
import os
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from django.conf import settings
from django.db import connection, connections
from hypothesis import HealthCheck
from hypothesis import settings as property_tests
from servestatic.middleware import ServeStaticMiddleware

from harness_site.cli import COLLECT_AFTER
from sessions_app.actions.sessions import open_session
from tests.support.api import Api
from tests.support.console import Console
from tests.support.embeddings import serving_embeddings
from tests.support.model_server import ModelServer
from tests.support.tool_server import ToolServer

STARTS_PROCESSES = {"chromium", "console", "cluster", "live"}

# Seeded, and with no limit in time, so that a busy machine gets the same result.
property_tests.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
property_tests.load_profile("seeded")


def pytest_itemcollected(item):
    """Starting a console takes seconds. The demo's test stays, as the one that does."""
    if STARTS_PROCESSES & set(item.fixturenames) and item.path.name != "test_demo.py":
        item.add_marker("slow")
    if STARTS_PROCESSES & set(item.fixturenames) and not {"db", "old"} & set(item.fixturenames):
        item.add_marker("standalone")


def pytest_collection_finish():
    """Spare the garbage collector what has been imported, as the `harness` command does."""
    gc.freeze()
    gc.set_threshold(COLLECT_AFTER)


@pytest.fixture(scope="session", autouse=True)
def static_files_listed_once():
    """Each test's client loads the middleware anew, which would list every static file again."""
    list_files, files = ServeStaticMiddleware.add_files_from_finders, {}

    def share(middleware):
        if not files:
            list_files(middleware)
            files.update(middleware.files)
        middleware.files = files

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ServeStaticMiddleware, "add_files_from_finders", share)
        yield


@pytest.fixture(scope="session")
def empty_the_database(django_db_setup, django_db_blocker):
    """Django's own ways will not do: threads need real commits, and the log refuses deletes."""
    with django_db_blocker.unblock():
        connection.ensure_connection()
        if connection.vendor == "sqlite":
            empty = sqlite3.connect(":memory:")
            connection.connection.backup(empty)

    def restore_sqlite():
        with closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=30)) as file:
            empty.backup(file)

    def truncate_postgresql():
        kept = {"django_migrations", "django_content_type", "auth_permission"}
        tables = [
            f'"{name}"' for name in connection.introspection.table_names() if name not in kept
        ]
        with connection.cursor() as cursor:
            cursor.execute("SET session_replication_role = replica")
            cursor.execute(";".join(f"DELETE FROM {table}" for table in tables))
            cursor.execute("RESET session_replication_role")

    return restore_sqlite if connection.vendor == "sqlite" else truncate_postgresql


def wait_for_the_watcher():
    """Its thread outlasts the last viewer by a poll, and needs the database until then."""
    for thread in threading.enumerate():
        if thread.name == "watcher":
            thread.join(10)


@pytest.fixture
def db(empty_the_database, django_db_blocker):
    """Replaces pytest-django's fixture of the same name. Do not use its `django_db` mark."""
    with django_db_blocker.unblock():
        yield
        wait_for_the_watcher()
        empty_the_database()
        connections.close_all()
        for folder in ("blobs", "archive"):
            shutil.rmtree(settings.HARNESS_HOME / folder, ignore_errors=True)


@pytest.fixture
def session(db):
    """A session with no agent."""
    return open_session("notes")


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server
    assert server.violations == []


@pytest.fixture
def tools():
    with ToolServer() as server:
        yield server


@pytest.fixture
def endpoint(settings):
    with serving_embeddings(settings) as server:
        yield server


@pytest.fixture
def api(db):
    """The API, through Django's request handling, with an admin's token."""
    return Api.with_role("admin")


@pytest.fixture
def console(tmp_path):
    """A console in processes of its own, on an empty data folder. Call `start()` to run it."""
    with Console(tmp_path / "home") as console:
        yield console


@pytest.fixture(scope="session")
def needs():
    """`needs(found, what)` skips a test that lacks a program, but fails it in CI."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This test needs {what}.")
        return found

    return check
