"""The archive and the blobs on a real S3-compatible server, on loopback."""

import os
import subprocess
import threading
from urllib.parse import urlsplit

import pytest
from botocore.exceptions import ClientError
from django.core.management import call_command
from django.db import connection

from harness_site.stores import storage_at
from sessions_app.log.append import append
from sessions_app.log.erasure import overwrite, purge
from sessions_app.log.files import blobs, segments
from sessions_app.log.files.stores import Unreachable
from sessions_app.log.payloads import UserMsg
from sessions_app.log.tombstones import record_of, tombstone
from sessions_app.log.verify import first_fault
from sessions_app.models import Blob, Segment
from tests.support.agents import events
from tests.support.archives import archive, archived, finished
from tests.support.console import HARNESS


class S3Server:
    """moto's server, which calls `after_upload` once it has stored a file and before it answers."""

    def __init__(self):
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        self.after_upload = lambda: None
        self.refuses_checksums = False
        self._moto = create_backend_app("s3")
        self._http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.url = f"http://127.0.0.1:{self._http.port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def _answer(self, environ, start_response):
        if self.refuses_checksums and any("CHECKSUM" in header for header in environ):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start_response("501 Not Implemented", [("Content-Length", "0")])
            return []
        body = list(self._moto(environ, start_response))
        if environ["REQUEST_METHOD"] == "PUT":
            self.after_upload()
        return body

    def stop(self):
        self._http.shutdown()
        self._http.server_close()


@pytest.fixture
def s3(db, console, settings, monkeypatch):
    """This process and the `console` share a database and a bucket."""
    import boto3

    server = S3Server()
    variables = {
        "AWS_ACCESS_KEY_ID": "test-key-id",
        "AWS_SECRET_ACCESS_KEY": "test-secret-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
        "HARNESS_ARCHIVE_URL": f"s3://console/cold?endpoint_url={server.url}",
        "HARNESS_BLOBS_URL": f"s3://console/hot?endpoint_url={server.url}",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings.STORAGES = settings.STORAGES | {
        alias: storage_at(f"HARNESS_{alias.upper()}_URL", None) for alias in ("archive", "blobs")
    }
    console.env |= variables
    console.home.mkdir()
    database = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite":
        (console.home / "harness.sqlite3").symlink_to(database)
    else:
        url = urlsplit(os.environ["HARNESS_DATABASE_URL"])
        console.env["HARNESS_DATABASE_URL"] = url._replace(path=f"/{database}").geturl()

    server.bucket = boto3.resource("s3", endpoint_url=server.url).create_bucket(Bucket="console")
    yield server
    server.stop()


@pytest.mark.slow
def test_archiving_survives_a_kill_and_an_outage_and_erases_for_good(s3, console, api):
    def keys():
        return {each.key for each in s3.bucket.objects.all()}

    def whole():
        return [blobs.whole(event) for session in sessions for event in events(session)]

    def kill_at_the_second_segment():
        if Segment.objects.exists():
            archiver.kill()
            archiver.wait()

    large = UserMsg(text="offer " * 15_000)
    sessions = [finished(f"old-{n}", UserMsg(text=f"Note {n}"), large) for n in range(3)]
    before = whole()

    s3.after_upload = kill_at_the_second_segment
    archiver = subprocess.Popen([*HARNESS, "archive", "--older-than", "0"], env=console.env)
    assert archiver.wait(timeout=120) == -9
    s3.after_upload = lambda: None
    assert [archived(session) for session in sessions] == [[1, 2], [], []]
    assert len([key for key in keys() if key.startswith("cold/segments/")]) == 2
    assert whole() == before

    archive()
    named = [*Segment.objects.values_list("name", flat=True), Blob.objects.get().archived_as]
    assert len(named) == 4
    assert keys() == {f"cold/{name}" for name in named}
    assert whole() == before

    tombstones = {1: tombstone(before[0])}
    overwrite(sessions[0], tombstones)
    append(sessions[0], record_of(tombstones, "A leak."))
    purge()
    assert len(keys()) == 4 and f"cold/{named[0]}" not in keys()
    call_command("verify")

    s3.bucket.objects.filter(Prefix=f"cold/{named[1]}").delete()
    assert "is missing from the archive" in first_fault(sessions[1]).problem
    s3.bucket.objects.delete()
    s3.bucket.delete()
    with pytest.raises(Unreachable, match="NoSuchBucket"):
        first_fault(sessions[2])

    s3.stop()
    segments.load.cache_clear()
    refusal = api.get("/sessions/old-2/events", expect=503)
    assert refusal["detail"].startswith("The archive cannot be reached: Could not connect")
    hello = {"event_type": "USER_MSG", "payload": {"text": "Hello"}}
    assert api.post("/sessions/old-2/events", {"events": [hello]}) == {"last_seq": 3}


@pytest.mark.slow
def test_a_server_that_refuses_checksums_stores_and_serves_files(s3):
    s3.refuses_checksums = True
    with pytest.raises(ClientError):  # As boto3 sends it by default.
        s3.bucket.put_object(Key="plain", Body=b"x")

    session = finished("old", UserMsg(text="offer " * 15_000))

    assert archive().blobs == 1 and Segment.objects.exists()
    assert first_fault(session) is None
