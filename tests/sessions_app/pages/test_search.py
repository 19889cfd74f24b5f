"""The page that searches every session."""

import html
import re

from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from tests.support import logs
from tests.support.pages import markup, words


def test_a_hit_marks_its_words_leads_to_its_event_and_stays_text(viewer, session):
    append(session, UserMsg(text="<img src=x> Stopped the walruses"))
    page = markup(
        viewer.get("/search/", {"q": "stop walrus", "agent": "", "since": "", "fact": ""})
    )
    assert "&lt;img src=x&gt; <mark>Stopped</mark> the <mark>walruses</mark>" in page
    assert 'href="/sessions/notes/?at=1"' in page
    assert "Try fewer words" in markup(viewer.get("/search/", {"q": "stop narwhal"}))
    assert viewer.get("/search/", {"until": "noon"}).status_code == 422


def test_older_pages_and_the_form_keep_what_a_link_asked_for(viewer, session):
    append(session, *(logs.called(str(n), "launch", n=n) for n in range(51)), logs.called("x"))
    page = markup(viewer.get("/search/?fact=tool:launch&origin=live"))
    assert page.count('<li class="hit') == 50
    assert 'name="fact" value="tool:launch" checked' in page

    older = html.unescape(re.search(r'href="([^"]*)" rel="next"', page)[1])
    page = markup(viewer.get(f"/search/{older}"))
    assert page.count('<li class="hit') == 1 and '{"n":0}' in words(page)
