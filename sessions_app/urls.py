"""The routes of the pages about sessions."""

from django.urls import include, path

from sessions_app.pages import (
    actions,
    events,
    filtering,
    inspector,
    listing,
    review,
    search,
    thread,
    transfer,
)

_of_a_session = [
    path("", thread.show, name="thread"),
    path("rows", thread.fill_gap, name="fill-gap"),
    path("filter", filtering.show, name="filter-thread"),
    path("filter/new", filtering.count_new, name="count-new"),
    path("search", thread.search, name="search-history"),
    path("events/<int:seq>/", events.details, name="event"),
    path("events/<int:seq>/event.json", events.download, name="download-event"),
    path("events/<int:seq>/text.txt", events.download_text, name="download-text"),
    path("events/<int:seq>/images/<int:index>", events.image, name="event-image"),
    path("inspect/<int:seq>/", inspector.inspect, name="inspect"),
    path("inspect/<int:seq>/request.json", inspector.download_request, name="download-request"),
    path("say", actions.say, name="say"),
    path("orders/<path:order_id>/retire", actions.retire, name="retire-order"),
    path("state", actions.edit_state, name="edit-state"),
    path("summarise", actions.summarise, name="summarise"),
    path("summaries/<int:seq>/correct", actions.correct, name="correct-summary"),
    path("reset", actions.reset, name="reset"),
    path("pause", actions.pause, {"paused": True}, name="pause"),
    path("resume", actions.pause, {"paused": False}, name="resume"),
    path("fork", actions.fork, name="fork"),
    path("rate", actions.rate, name="rate-run"),
    path("tags", review.tag, name="tag-session"),
    path("review", review.mark, name="mark-reviewed"),
]

urlpatterns = [
    path("", listing.home, name="home"),
    path("sessions/", review.sessions, name="sessions"),
    path("search/", search.show, name="find"),
    path("import/", transfer.import_page, name="import"),
    path("export/", transfer.export_page, name="export"),
    path("sessions/<str:name>/", include(_of_a_session)),
]
