import pytest

from tests.agents_app.tools.runs import result_of
from tests.support.agents import make_agent, said

FOUND = {"type": "text", "text": "Found one."}
FILE = {"uri": "file:///a"}


def test_a_real_servers_errors_and_images_are_told_to_the_model(model, notes_over_http):
    table = f'[[agents.fleet.mcp]]\nname = "notes"\neffect = "write"\n{notes_over_http.reach}'
    agent = make_agent(model, table)

    failed = result_of(agent, model, "notes__fail")
    assert (failed.is_error, failed.outcome) == (True, None)
    assert "The notebook is locked." in failed.text
    picture = result_of(agent, model, "notes__picture")
    assert picture.text == "[image/png: 100 bytes]"
    assert "data:image/png;base64," in str(model.requests[-1]["messages"][-1])


@pytest.mark.parametrize(
    ("content", "structured", "logged", "shown"),
    [
        ([], {"a": 1}, '{"a":1}', None),
        ([FOUND], {"a": 1}, '{"a":1}', 'Found one.\n{"a":1}'),
        ([{"type": "text", "text": '{"a": 1}'}], {"a": 1}, '{"a": 1}', None),
        ([{"type": "resource", "resource": FILE | {"text": "hi"}}], None, "[file:///a]\nhi", None),
        (
            [FOUND, {"type": "resource_link", "name": "a"} | FILE],
            None,
            "Found one.\n[Link to a: file:///a]",
            None,
        ),
        (
            [{"type": "resource", "resource": FILE | {"blob": "AAAA"}}],
            None,
            "[file:///a: 3 bytes of binary data, not shown]",
            None,
        ),
    ],
)
def test_every_kind_of_content_becomes_text(model, process, content, structured, logged, shown):
    agent = make_agent(model, process.agent())
    result = {"content": content} | ({"structuredContent": structured} if structured else {})

    assert result_of(agent, model, "faulty__echo", result=result).text == logged
    assert said(model.requests[-1], "tool") == [shown or logged]
