"""The stand-in as an ordinary Chat Completions server."""

import openai
import pytest

from sessions_app.llm.transport import client_options

HELLO = [{"role": "user", "content": "Hello"}]


def chat(stand_in, key=None):
    url = stand_in.start()
    transport = openai.DefaultHttpxClient(**client_options(url))
    return openai.OpenAI(base_url=url, api_key=key or stand_in.key, http_client=transport).chat


def test_it_streams_word_by_word_what_it_would_say_whole(stand_in):
    create = chat(stand_in).completions.create
    whole = create(model="any", messages=HELLO).choices[0].message.content
    chunks = create(model="any", messages=HELLO, stream=True)
    pieces = [chunk.choices[0].delta.content or "" for chunk in chunks]

    assert "stand-in" in whole and "".join(pieces) == whole
    assert len(pieces) > len(whole.split())


def test_it_refuses_a_wrong_key_and_a_malformed_request(stand_in):
    with pytest.raises(openai.PermissionDeniedError):
        chat(stand_in, "wrong").completions.create(model="any", messages=HELLO)
    with pytest.raises(openai.APIStatusError, match="Not a Chat Completions request"):
        chat(stand_in).completions.create(model="any", messages=[])
