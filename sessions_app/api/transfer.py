"""Routes that import and export sessions."""

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Query, Router, Status
from pydantic import Field

from sessions_app.review.listing import Filters
from sessions_app.transfer.exporting import FORMATS, FormatName
from sessions_app.transfer.http import MAX_UPLOAD_BYTES, ImportReport, download, import_upload
from sessions_app.transfer.json_file import Broken

router = Router(tags=["transfer"])

_FILE = {"type": "string", "format": "binary"}
_UPLOAD = {
    "required": True,
    "description": f"At most {MAX_UPLOAD_BYTES:,} bytes.",
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
        },
    },
}
_DOWNLOAD = {
    "description": "The export, as a stream.",
    "content": {format.media_type: {"schema": _FILE} for format in FORMATS.values()},
}


class PartialImport(ImportReport):
    detail: str
    code: str = "partial_import"


class Selection(Filters):
    format: FormatName = "events"
    session: list[str] = Field([], description="Repeat it for several. By default, all.")
    rated_up: bool = Field(False, description="With `openai`: only the runs that are rated up.")


@router.post(
    "/import",
    response={200: ImportReport, 422: PartialImport},
    openapi_extra={"requestBody": _UPLOAD},
)
def import_sessions(request: HttpRequest, filename: str = "upload", agent: str = "") -> Status:
    """Import transcripts or events, or a zip of them. With `agent`, they become its history.

    If lines are broken, the other sessions are still stored.
    """
    report = import_upload(request, filename, agent)
    if not report.broken:
        return Status(200, report)
    first, stored = report.broken[0], len(report.sessions)
    rest = f"{stored:,} other session(s) went in." if stored else "Nothing was stored."
    place = f"{first.file}, line" if first.file else "Line"
    detail = f"{place} {first.line}: {first.cause} {rest}"
    return Status(422, PartialImport(detail=detail, code=Broken.code, **dict(report)))


@router.get("/export", openapi_extra={"responses": {200: _DOWNLOAD}})
def export_sessions(request: HttpRequest, chosen: Query[Selection]) -> StreamingHttpResponse:
    return download(
        request, chosen.session, chosen.format, rated_up=chosen.rated_up, filters=chosen
    )
