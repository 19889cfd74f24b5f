"""Searches the whole history of one session."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from sessions_app.errors import Invalid
from sessions_app.log.event import Event
from sessions_app.log.read import events_at, rows_of
from sessions_app.models import Session
from sessions_app.search.history_meaning import by_meaning
from sessions_app.search.index import TextIndex
from sessions_app.search.indexing import catch_up_to_read, history_index, read_cursor
from sessions_app.search.passages import whole_text
from sessions_app.search.ranking import NEIGHBOURS, Ranking, best_first, rarity
from sessions_app.search.snippets import best_stretch
from sessions_app.search.terms import Query, parse_query

MAX_RESULTS = 100
BATCHES_PER_SEARCH = 8
MAX_MATCHES = 40_000
"""How many matches one search reads, however long the session is."""

# Far enough that a shortlisted passage's neighbours are ranked with their own neighbours.
_SURROUNDINGS = range(2 * min(NEIGHBOURS), 2 * max(NEIGHBOURS) + 1)


def search_history(
    session: Session, query: str, k: int = 10, types: Collection[str] | None = None
) -> list[Event]:
    """The `k` events that best match the plain text `query`, best first.

    With `types`, events of other types are neither found nor weighed.
    """
    if not 1 <= k <= MAX_RESULTS:
        raise Invalid(f"A search returns from 1 to {MAX_RESULTS} events.")
    wanted = parse_query(query)
    catch_up_to_read(session, BATCHES_PER_SEARCH)

    index, total = history_index().asked(wanted), read_cursor(session).passages
    counts = index.counts(session.pk, wanted.terms)
    terms_by_match = _matches(index, session, counts)
    if types is not None:
        allowed = _of_types(session, {seq for _, seq in terms_by_match}, types)
        terms_by_match = {
            match: terms for match, terms in terms_by_match.items() if match[1] in allowed
        }
        counts = Counter(term for terms in terms_by_match.values() for term in terms)
    weights = {term: rarity(counts.get(term, 0), total) for term in wanted.terms}

    shortlist = _shortlist(wanted, terms_by_match, weights)
    keys = {key + distance for key in shortlist for distance in _SURROUNDINGS}
    entries = index.entries(session.pk, keys)
    if types is not None:
        allowed = _of_types(session, {entry.source for entry in entries}, types)
        entries = [entry for entry in entries if entry.source in allowed]
    ranking = Ranking(wanted, weights, lambda *pair: 1, {entry.key: entry for entry in entries})
    scores = ranking.scores()
    reranked = by_meaning(session, query, ranking, scores)
    # A neighbour's words alone make no result. With the model, its meaning has a say.
    matching = {key: score for key, score in scores.items() if score.words}
    ranked = [ranking.entries[key] for key in (*best_first(reranked), *best_first(matching))]
    ranked.sort(key=ranking.exactness, reverse=True)

    seqs = list(dict.fromkeys(entry.source for entry in ranked))[:k]
    return sorted(events_at(session, seqs), key=lambda event: seqs.index(event.seq))


def snippet(event: Event, query: str, chars: int) -> str:
    """The passage of the event's whole text that best matches, in at most `chars` characters."""
    return best_stretch(whole_text(event), parse_query(query), chars)


def _of_types(session: Session, seqs: set[int], types: Collection[str]) -> set[int]:
    listed, found = sorted(seqs), set()
    for start in range(0, len(listed), 900):
        rows = rows_of(session).filter(seq__in=listed[start : start + 900])
        found |= {seq for seq, name in rows.values_list("seq", "event_type") if name in types}
    return found


def _shortlist(
    query: Query, terms_by_match: Mapping[tuple[int, int], set[str]], weights: Mapping[str, float]
) -> list[int]:
    """The key of the most promising passage in each of the most promising events."""

    def promise(match: tuple[int, int]) -> tuple[int, float, int]:
        terms = terms_by_match[match]
        weight = sum(weights[term] for term in sorted(terms))
        return len(query.identifiers & terms), weight, match[0]

    best: dict[int, int] = {}
    for key, seq in sorted(terms_by_match, key=promise, reverse=True):
        best.setdefault(seq, key)
    return list(best.values())[:MAX_RESULTS]


def _matches(
    index: TextIndex, session: Session, counts: Mapping[str, int]
) -> dict[tuple[int, int], set[str]]:
    """Map each matching passage, by key and `seq`, to the query terms that it contains.

    Rare terms are read first, and the common ones share what they leave of `MAX_MATCHES`.
    """
    terms_by_match = defaultdict(set)
    allowance, common = MAX_MATCHES, []
    for done, term in enumerate(sorted(counts, key=counts.__getitem__)):
        found = index.newest(session.pk, [term], allowance // (len(counts) - done))
        allowance -= len(found)
        for match in found:
            terms_by_match[match].add(term)
        if len(found) < counts[term]:
            common.append(term)

    # Terms that are each too common to read to the end may still be rare together.
    if common and len(counts) > 1:
        for terms in {tuple(common), tuple(counts)}:
            for match in index.newest(session.pk, terms, MAX_RESULTS):
                terms_by_match[match].update(terms)
    return terms_by_match
