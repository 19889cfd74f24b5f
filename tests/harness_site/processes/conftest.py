"""Servers for the tests of a scaled-out installation."""

import shutil

import pytest

from tests.support.cluster import Cluster
from tests.support.servers import Postgres, Redis, postgres_programs


@pytest.fixture(scope="package")
def postgres(needs):
    """Never that of `TEST_DATABASE_URL`, since these tests stop it."""
    needs(postgres_programs(), "PostgreSQL's programs")
    with Postgres() as server:
        yield server


@pytest.fixture
def redis(needs):
    needs(shutil.which("redis-server"), "redis-server")
    with Redis() as server:
        yield server


@pytest.fixture
def cluster(tmp_path, postgres, redis):
    with Cluster(tmp_path / "home", postgres.new_database(), redis.url) as cluster:
        yield cluster
        assert "Traceback" not in cluster.errors
