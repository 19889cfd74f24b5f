"""Streams of the API that are read together."""

import asyncio
import re

from asgiref.sync import async_to_sync, sync_to_async

from sessions_app.access.groups import save_group
from sessions_app.access.tokens import create_token, revoke_token
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, UserMsg
from sessions_app.models import Role
from tests.support.agents import OPERATOR
from tests.support.api import Api


def opened(name, query="", **terms):
    api = Api(create_token(name, Role.VIEWER, **terms))
    return aiter(api.client.get(f"/api/v1/sessions/notes/stream{query}"))


async def next_of(*streams):
    return [piece.decode() for piece in await asyncio.gather(*map(anext, streams))]


def seqs(text):
    return [int(seq) for seq in re.findall(r"^id: (\d+)$", text, re.MULTILINE)]


def test_each_keeps_its_own_rights_filter_and_place(session):
    save_group("replies", ["ASSISTANT_MSG"], actor=OPERATOR)
    append(session, UserMsg(text="Salary"), AssistantMsg(text="Noted."))
    streams = (
        opened("everything"),
        opened("restricted", groups=["replies"]),
        opened("filtered", "?type=USER_MSG"),
        opened("resumed", "?after=1"),
    )

    texts = async_to_sync(next_of)(*streams)

    assert list(map(seqs, texts)) == [[1, 2], [1, 2], [1], [2]]
    assert ["Salary" in text for text in texts] == [True, False, True, False]


def test_one_that_loses_its_rights_ends_alone(session):
    save_group("replies", ["ASSISTANT_MSG"], actor=OPERATOR)
    streams = opened("kept"), opened("revoked"), opened("narrowed", groups=["replies"])

    def change_rights_and_append():
        revoke_token("revoked")
        save_group("replies", [], actor=OPERATOR)
        append(session, AssistantMsg(text="Noted."))

    async def follow():
        await next_of(*streams)
        await sync_to_async(change_rights_and_append)()
        ended = await next_of(*streams[1:])
        while not seqs(kept := (await next_of(streams[0]))[0]):
            pass
        return kept, *ended

    kept, revoked, narrowed = async_to_sync(follow)()

    assert "Noted." in kept and "Noted." not in revoked + narrowed
    assert "no longer valid" in revoked and "have changed" in narrowed


def test_a_client_that_hangs_up_does_not_cancel_the_reading_for_the_others(session):
    append(session, UserMsg(text="Hello"))
    leaving, staying = opened("leaving"), opened("staying")

    async def follow():
        first, second = (asyncio.ensure_future(anext(each)) for each in (leaving, staying))
        await asyncio.sleep(0)
        first.cancel()
        return (await second).decode()

    assert seqs(async_to_sync(follow)()) == [1]
