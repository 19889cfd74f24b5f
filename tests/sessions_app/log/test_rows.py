import pytest

from sessions_app.log.append import append
from sessions_app.log.erasure import overwrite
from sessions_app.log.payloads import UserMsg
from sessions_app.log.read import get_event, read_events, rows_of
from sessions_app.log.tombstones import tombstone
from sessions_app.models import Segment
from tests.support.archives import archive, finished

pytestmark = pytest.mark.usefixtures("db")


@pytest.fixture
def mixed():
    """Event 1 is archived, 2 was archived and then redacted, and 3 is as it was appended."""
    session = finished("mixed", UserMsg(text="one"), UserMsg(text="two"))
    archive()
    overwrite(session, {2: tombstone(get_event(session, 2))})
    append(session, UserMsg(text='say "Three"'))
    return session


def seqs(rows):
    return sorted(rows.values_list("seq", flat=True))


def test_rows_and_events_are_picked_by_where_their_payloads_are(mixed):
    rows = rows_of(mixed)

    assert (seqs(rows.archived()), seqs(rows.in_database())) == ([1], [2, 3])
    assert (seqs(rows.redacted()), seqs(rows.unredacted())) == ([2], [1, 3])
    for archived, expected in ((True, [1]), (False, [2, 3]), (None, [1, 2, 3])):
        assert [event.seq for event in read_events(mixed, archived=archived)] == expected


def test_payloads_are_read_and_matched_without_the_archive(mixed):
    rows = rows_of(mixed).unredacted()

    assert list(rows.payloads()) == [(mixed.pk, 3, {"text": 'say "Three"'})]
    assert seqs(rows.mentioning('"three"')) == seqs(rows.first_field_startswith("text", "s")) == [3]


def test_only_a_payload_that_is_whole_and_in_the_database_moves_to_a_segment(mixed):
    segment = Segment.objects.create(session=mixed, first_seq=1, last_seq=3, name="again", size=0)

    assert rows_of(mixed).move_to(segment) == 1
    assert seqs(rows_of(mixed).archived()) == [1, 3]
