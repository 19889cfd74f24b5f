"""Which stretches of a thread are drawn, so that no page's cost depends on the log's length."""

from sessions_app.pages.rows import MAX_CATCH_UP, Gap, Piece, Thread

PAGE = 100


def opening(thread: Thread, at: int | None = None) -> list[Piece]:
    """The newest page and, if it does not hold event `at`, the page around that."""
    whole = Gap(0, thread.head)
    if at is None:
        return end_of(thread, whole)
    after, through = max(at - PAGE // 2, 0), min(at + PAGE // 2, thread.head)
    around = [*_gap(0, after), *thread.between(after, through)]
    return around + end_of(thread, Gap(through, thread.head))


def start_of(thread: Thread, gap: Gap) -> list[Piece]:
    cut = min(gap.after + PAGE, gap.through)
    return [*thread.between(gap.after, cut), *_gap(cut, gap.through)]


def end_of(thread: Thread, gap: Gap) -> list[Piece]:
    cut = max(gap.through - PAGE, gap.after)
    return [*_gap(gap.after, cut), *thread.between(cut, gap.through)]


def news(thread: Thread, cursor: int) -> list[Piece]:
    """What a viewer who has read up to event `cursor` is missing."""
    missed = Gap(cursor, thread.head)
    if missed.size > MAX_CATCH_UP:
        return thread.changed_since(cursor, cursor) + end_of(thread, missed)
    return thread.changed_since(cursor, thread.head)


def _gap(after: int, through: int) -> list[Gap]:
    return [Gap(after, through)] if after < through else []
