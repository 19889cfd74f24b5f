"""The settings form says what a retention period would erase, as it is typed."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from tests.support.agents import agent_file


def test_a_period_is_counted_as_it_is_typed_and_then_saved(page, console, model):
    console.apply(agent_file(model))
    console.post("/sessions", {"name": "old", "agent": "fleet"})
    with closing(sqlite3.connect(console.home / "harness.sqlite3", timeout=30)) as data, data:
        data.execute(
            "UPDATE session SET created_at = '2020-01-01', last_timestamp = 1 WHERE name = 'old'"
        )
    page.goto(console.link)
    page.goto("/agents/fleet/settings/")
    field, note = page.get_by_label("Erase after"), page.locator("#would-erase")

    field.fill("2h")
    expect(note).to_contain_text("from 1d to 3660d")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".refusal", has_text="Erase after")).to_be_visible()
    field.fill("90d")
    expect(note).to_contain_text("would erase 1 conversation for good")
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/agents/fleet/")
    assert console.get("/agents/fleet/definition")["definition"]["retention"] == 90 * 86_400
