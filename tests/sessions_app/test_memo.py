from sessions_app.memo import by_content


def test_values_that_are_equal_but_written_differently_have_results_of_their_own():
    asked = []
    spelt = by_content(entries=10, max_bytes=100)(lambda value: asked.append(value) or repr(value))
    values = [1, 1.0, True, {"a": 1, "b": 2}, {"b": 2, "a": 1}, "long" * 100]

    assert [spelt(each) for each in values * 2] == [repr(each) for each in values * 2]
    assert asked == [*values, values[-1]]
