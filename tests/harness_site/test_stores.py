"""The settings that say where files are kept."""

import pytest
from django.core.exceptions import ImproperlyConfigured

from harness_site import stores
from sessions_app.log.payloads import UserMsg
from sessions_app.log.verify import first_fault
from tests.support.archives import archive, files, finished


@pytest.fixture
def storage_at(monkeypatch):
    def read(value):
        monkeypatch.setenv("HARNESS_ARCHIVE_URL", value)
        return stores.storage_at("HARNESS_ARCHIVE_URL", None)

    return read


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("archive", "absolute path"),
        ("https://example.com/bucket", "absolute path"),
        ("s3://", "s3://BUCKET/PREFIX"),
        ("s3://key:secret@bucket", "Keys go in AWS_ACCESS_KEY_ID"),
        ("s3://bucket?region=eu", "no option 'region'"),
        ("{nonsense", "BACKEND"),
        ('{"BACKEND": "absent.backends.Storage"}', "not installed"),
    ],
)
def test_a_bad_place_is_refused_with_its_cause(storage_at, value, cause):
    with pytest.raises(ImproperlyConfigured, match=cause):
        storage_at(value)


def test_s3_without_the_extra_says_what_to_install(storage_at, monkeypatch):
    monkeypatch.setattr(stores, "find_spec", lambda name: None)
    with pytest.raises(ImproperlyConfigured, match=r"harness-console\[s3\]"):
        storage_at("s3://bucket")


def test_any_django_storage_can_be_the_archive(storage_at, settings, db):
    in_memory = storage_at('{"BACKEND": "django.core.files.storage.InMemoryStorage"}')
    settings.STORAGES = settings.STORAGES | {"archive": in_memory}
    session = finished("old", UserMsg(text="offer " * 15_000))

    assert (archive().blobs, files("archive")) == (1, {})
    assert first_fault(session) is None
