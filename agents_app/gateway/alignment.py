"""Compares a history with an earlier one, and places the operator's notes in it. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from agents_app.gateway.events import MessageRef
from agents_app.gateway.request import RESULT_ROLES, SYSTEM_ROLES


def align(earlier: Sequence[MessageRef], gists: Sequence[str]) -> dict[int, int]:
    """For each position of the new history that repeats a message, its position in `earlier`."""
    positions = [position for position, held in enumerate(earlier) if not held.is_note]
    known = [earlier[position].gist for position in positions]
    shared = min(len(known), len(gists))
    if known[:shared] == list(gists[:shared]):
        return dict(enumerate(positions[:shared]))
    blocks = SequenceMatcher(None, known, gists).get_matching_blocks()
    return {new + n: positions[old + n] for old, new, size in blocks for n in range(size)}


def place_notes(
    roles: Sequence[str],
    earlier: Sequence[MessageRef],
    repeats: Mapping[int, int],
    pending: Sequence[MessageRef],
) -> dict[int, list[MessageRef]]:
    """The notes that go before each position of the history, or after its end.

    A note stays behind the nearest message that it followed and that the client still holds.
    """
    now_at = {old: new for new, old in repeats.items()}
    preamble = next((n for n, role in enumerate(roles) if role not in SYSTEM_ROLES), len(roles))
    notes: dict[int, list[MessageRef]] = defaultdict(list)

    def put(note: MessageRef, place: int) -> None:
        place = max(place, preamble, *notes)
        while place < len(roles) and roles[place] in RESULT_ROLES:
            place += 1
        notes[place].append(note)

    behind = 0
    for position, held in enumerate(earlier):
        if held.is_note:
            put(held, behind)
        elif position in now_at:
            behind = now_at[position] + 1
    for note in pending:
        put(note, _place_for_news(roles))
    return dict(notes)


def _place_for_news(roles: Sequence[str]) -> int:
    """As late as can be, but ahead of the user's last words, so that the model answers those."""
    place = len(roles)
    while place and roles[place - 1] == "assistant":
        place -= 1  # The client has begun the reply for the model.
    return place - 1 if place and roles[place - 1] == "user" else place
