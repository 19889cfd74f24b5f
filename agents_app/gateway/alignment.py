"""Compares a history with an earlier one, and places the operator's notes in it. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from agents_app.gateway.events import MessageRef
from agents_app.gateway.request import RESULT_ROLES, SYSTEM_ROLES

MAX_CHANGED_OPENING = 8
"""How many leading messages, such as a prompt with the time in it, the quick match may skip."""


def align(earlier: Sequence[MessageRef], gists: Sequence[str]) -> dict[int, int]:
    """Map each position of the new history that repeats a message to its position in `earlier`."""
    positions = [position for position, ref in enumerate(earlier) if ref.gist]
    known = [earlier[position].gist for position in positions]
    if known == gists[: len(known)]:
        return dict(enumerate(positions))
    same_place = [n for n, pair in enumerate(zip(known, gists, strict=False)) if pair[0] == pair[1]]
    shared = min(len(known), len(gists))
    opening = min(MAX_CHANGED_OPENING, shared // 4)
    if len(same_place) == shared or sum(n >= opening for n in same_place) == shared - opening:
        return {n: positions[n] for n in same_place}
    blocks = SequenceMatcher(None, known, gists).get_matching_blocks()
    pairs = {new + n: old + n for old, new, size in blocks for n in range(size)}
    return {new: positions[old] for new, old in (pairs | _overlap(known, gists, pairs)).items()}


def _overlap(
    known: Sequence[str], gists: Sequence[str], found: Mapping[int, int]
) -> dict[int, int]:
    """Match a window that slid over messages too alike for `SequenceMatcher`, which skips those."""
    if len(found) > MAX_CHANGED_OPENING or len(known) < 100:
        return {}
    seen = set(known[len(found) :])
    start = next((n for n, gist in enumerate(gists) if gist in seen and n not in found), len(gists))
    later, tail = "".join(gists[start:]), "".join(known)
    for old in range(max(found.values(), default=-1) + 1, len(known)):
        if later.startswith(tail[old * len(known[0]) :]):
            return {start + n: old + n for n in range(len(known) - old)}
    return {}


def place_notes(
    roles: Sequence[str],
    earlier: Sequence[MessageRef],
    repeats: Mapping[int, int],
    pending: Sequence[MessageRef],
) -> dict[int, list[MessageRef]]:
    """Return the notes that go before each position of the history, or after its end.

    A note stays behind the nearest message that it followed and that the client still holds. An
    exchange that the client never saw stays only while the very message that it followed does.
    """
    now_at = {old: new for new, old in repeats.items()}
    preamble = next((n for n, role in enumerate(roles) if role not in SYSTEM_ROLES), len(roles))
    notes: dict[int, list[MessageRef]] = defaultdict(list)

    def put(note: MessageRef, place: int) -> None:
        place = max(place, preamble, *notes)
        while place < len(roles) and roles[place] in RESULT_ROLES:
            place += 1
        notes[place].append(note)

    behind, is_anchored = 0, True
    for position, ref in enumerate(earlier):
        if ref.gist:
            if is_anchored := position in now_at:
                behind = now_at[position] + 1
        elif is_anchored or not ref.unseen:
            put(ref, behind)
    for note in pending:
        put(note, _place_for_news(roles))
    return dict(notes)


def _place_for_news(roles: Sequence[str]) -> int:
    """Go as late as can be, but ahead of the user's last words, so that the model answers those."""
    place = len(roles)
    # The client has begun the reply for the model, or has added a reminder that must come last.
    while place and roles[place - 1] in ("assistant", *SYSTEM_ROLES):
        place -= 1
    return place - 1 if place and roles[place - 1] == "user" else place
