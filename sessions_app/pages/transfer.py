"""The pages that import and export sessions."""

from typing import Any

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from sessions_app.access.policy import principal_of
from sessions_app.review.listing import view_from
from sessions_app.transfer.formats import FORMATS
from sessions_app.transfer.http import MAX_UPLOAD_BYTES, download, import_upload, importer


@require_http_methods(["GET", "POST"])
def import_page(request: HttpRequest) -> HttpResponse:
    page: dict[str, Any] = {
        "principal": importer(request),
        "megabytes": MAX_UPLOAD_BYTES // 1_000_000,
        "formats": FORMATS,
    }
    if request.method == "POST":
        page["report"] = import_upload(request)
    return render(request, "transfer/import.html", page)


@require_safe
def export_page(request: HttpRequest) -> HttpResponse | StreamingHttpResponse:
    """The choice of formats or, once one is chosen, the file."""
    names, filters = request.GET.getlist("session")[:1], view_from(request.GET)
    if format := request.GET.get("format"):
        return download(request, names, format, rated_up="rated_up" in request.GET, filters=filters)
    session = principal_of(request).session(names[0]) if names else None
    return render(
        request, "transfer/export.html", {"session": session, "is_filtered": filters.given}
    )
