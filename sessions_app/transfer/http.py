"""Uploads and downloads, for the API and the pages alike."""

from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header
from pydantic import BaseModel, Field

from sessions_app.access.policy import Principal, principal_of, require_unchanged
from sessions_app.errors import Invalid, TooLarge
from sessions_app.models import Role
from sessions_app.review.listing import Filters
from sessions_app.transfer.exporting import FORMATS, export
from sessions_app.transfer.importing import Note, import_files
from sessions_app.transfer.json_file import CHUNK
from sessions_app.transfer.sources import in_file
from sessions_app.transfer.staging import ImportedSession

MAX_UPLOAD_BYTES = 100_000_000


class BrokenLine(BaseModel):
    line: int
    cause: str
    file: str = Field("", description="Which file of a zip it is in.")


class ImportReport(BaseModel):
    sessions: list[ImportedSession] = []
    broken: list[BrokenLine] = []
    notes: list[Note] = Field([], description="What was imported, but not as the file had it.")


def importer(request: HttpRequest) -> Principal:
    principal = principal_of(request)
    principal.require(Role.OPERATOR)
    principal.require_agent("")
    return principal


def import_upload(request: HttpRequest, filename: str = "upload", agent: str = "") -> ImportReport:
    """Import the form's `file`, or else the request's body. Either may be a zip."""
    actor, report = importer(request).actor, ImportReport()
    if (length := request.headers.get("Content-Length", "")).isdecimal():
        _check_size(int(length[:20]))
    read = request.read
    if request.content_type == "multipart/form-data":
        if len(files := request.FILES.getlist("file")) != 1:
            raise Invalid("Send one file, in the field `file`.")
        read, filename = files[0].read, files[0].name or filename
        agent = request.POST.get("agent") or agent

    # A body may come without its length, and the limit must refuse it before anything is stored.
    with TemporaryFile() as copy:
        while content := read(CHUNK):
            _check_size(copy.tell() + len(content))
            copy.write(content)
        copy.seek(0)
        for outcome in import_files(in_file(copy, filename), actor=actor, agent=agent):
            if isinstance(outcome, ImportedSession):
                report.sessions.append(outcome)
            elif isinstance(outcome, Note):
                report.notes.append(outcome)
            else:
                broken = BrokenLine(line=outcome.line, cause=str(outcome), file=outcome.file)
                report.broken.append(broken)
    return report


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise TooLarge(
            f"An upload may hold at most {MAX_UPLOAD_BYTES:,} bytes. "
            "`harness import` takes a file of any size."
        )


def download(
    request: HttpRequest,
    names: Sequence[str],
    format: str,
    *,
    rated_up: bool,
    filters: Filters | None = None,
) -> StreamingHttpResponse:
    pieces = export(principal_of(request), names, format, rated_up=rated_up, filters=filters)
    filename = (names[0] if len(names) == 1 else "sessions") + FORMATS[format].suffix
    return streamed_file(request, pieces, FORMATS[format].media_type, filename)


def streamed_file(
    request: HttpRequest, pieces: Iterator[bytes], media_type: str, filename: str
) -> StreamingHttpResponse:
    """Send a file as it is read, for as long as the reader's rights stay the same."""
    return StreamingHttpResponse(
        _while_allowed(request, pieces),
        content_type=f"{media_type}; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, filename)},
    )


def _while_allowed(request: HttpRequest, pieces: Iterator[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        require_unchanged(request)
        yield piece
