"""What a text can be found by."""

import pytest

from sessions_app.search.passages import passages
from sessions_app.search.stems import spellings, stem
from sessions_app.search.terms import MAX_QUERY_TERMS, parse_query, terms_of


@pytest.mark.parametrize(
    "forms",
    [
        "retry retries retried retrying",
        "stop stops stopped stopping",
        "note notes noted noting",
        "use uses used using",
        "write writes wrote written writing",
        "status statuses",
        "process processes processed",
        "need needs needed",
        "cache caches cached caching",
    ],
)
def test_the_forms_of_a_word_share_a_stem(forms):
    [term] = {stem(word) for word in forms.split()}
    assert all(word.startswith(tuple(spellings(term))) for word in forms.split())


@pytest.mark.parametrize("pair", ["note not", "plane plan", "string str", "file fill", "as a"])
def test_words_that_only_look_alike_stay_apart(pair):
    assert len({stem(word) for word in pair.split()}) == 2


def test_a_path_is_found_whole_and_by_what_it_holds():
    terms = terms_of("See /srv/ana@gpu-node-17.example.org/run.log.")
    assert terms >= {
        "srv/ana@gpu-node-17.example.org/run.log",
        "ana@gpu-node-17.example.org",
        "gpu-node-17.example.org",
        "gpu-node-17",
        "run.log",
        "gpu",
    }


def test_stop_words_count_only_when_there_is_nothing_else():
    assert parse_query("what is the disk").terms == ("disk",)
    assert set(parse_query("to be or not to be").terms) == {"to", "be", "or", "not"}


def test_a_long_query_keeps_its_identifiers():
    query = parse_query(" ".join(f"overlong{'z' * n}a" for n in range(100)) + " db-17")
    assert len(query.terms) == MAX_QUERY_TERMS
    assert query.identifiers == {"db-17"}


@pytest.mark.parametrize("unit", ["gpu-node-17 ", '"gpu-node-17",'])
def test_passages_add_up_to_the_text_and_cut_no_identifier(unit):
    pieces = list(passages(unit * 500))
    assert "".join(pieces) == unit * 500
    assert max(map(len, pieces)) <= 1000
    assert sum(piece.count("gpu-node-17") for piece in pieces) == 500
