"""Scores the best candidates again, word by word, as in late interaction. Pure.

Each word of the query looks for the word nearest to it in meaning, in a candidate or its
neighbours. So "pet" finds "puppy" in a long text, whose one vector would blur it.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from sessions_app.search.embedders import Embedding
from sessions_app.search.ranking import Ranking, Score
from sessions_app.search.terms import QUESTION, terms_of

UNRELATED = 0.25
"""The cosine up to which two words have nothing in common."""
SAME_WORD = 0.85
"""About the cosine of one word in two texts. It stands in where a text has no vectors."""

# The first stage's words count 1.
MATCH = 3.8
RARE_MATCH = 1.5
"""For matching a word better than most candidates do."""
NEIGHBOURS_MATCH = 5.8
NEIGHBOURS_WORDS = 2.25
COSINE = 0.5
SUBJECT = 1.0
IDENTIFIER = 2.0
ASKING = 0.17
"""A text that ends in a question is less often the answer to one."""


def pack_words(vectors: NDArray[np.float32]) -> bytes:
    """Keep one bit of each dimension. That ranks as well as all 32, in 48 bytes a word."""
    return np.packbits(vectors > 0, axis=1).tobytes()


def rerank(
    ranking: Ranking, scores: Mapping[int, Score], query: Embedding, packed: Mapping[int, bytes]
) -> dict[int, Score]:
    """Return new scores for the keys of `packed`, whose values are empty where nothing is known."""
    terms = [terms_of(word) & ranking.weights.keys() for word in query.words]
    rarity = np.array([max(map(ranking.weights.__getitem__, each), default=0) for each in terms])
    if not (packed and rarity.any()):
        return {key: scores[key] for key in packed}
    rarity /= rarity.sum()

    nearest = {
        key: _nearest(query, words)
        if words
        else np.array([SAME_WORD * bool(each & ranking.entries[key].terms) for each in terms])
        for key, words in packed.items()
    }
    usual = np.median(list(nearest.values()), axis=0)
    match = {key: np.maximum(cosines - UNRELATED, 0) for key, cosines in nearest.items()}

    reranked = {}
    for key, own in match.items():
        entry, first = ranking.entries[key], scores[key]
        lent = (
            share * match[other] for other, share in ranking.neighbours(entry) if other in match
        )
        borrowed = np.max([own, *lent], axis=0) - own
        by_word = MATCH * np.sqrt(own) + RARE_MATCH * np.maximum(nearest[key] - usual, 0)
        reranked[key] = Score(
            words=first.words
            + IDENTIFIER * ranking.exactness(entry)
            + SUBJECT * ranking.names(entry),
            meaning=float(rarity @ by_word)
            + COSINE * max(ranking.cosines.get(key, 0), 0)
            - ASKING * (QUESTION in entry.terms),
            neighbours=NEIGHBOURS_WORDS * first.neighbours
            + NEIGHBOURS_MATCH * float(rarity @ borrowed),
        )
    return reranked


def _nearest(query: Embedding, packed: bytes) -> NDArray[np.float32]:
    """Estimate, for each of the query's words, the cosine of the text's nearest word."""
    assert query.word_vectors is not None
    width = query.word_vectors.shape[1]
    signs = np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(-1, width) * np.float32(2) - 1
    # Signs alone keep the square root of 2/pi of a cosine. Unlike `@`, einsum starts no threads.
    products = np.einsum("qd,wd->qw", query.word_vectors, signs).max(axis=1)
    cosines: NDArray[np.float32] = products / math.sqrt(width * 2 / math.pi)
    return cosines
