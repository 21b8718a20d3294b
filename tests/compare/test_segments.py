import numpy as np
import pytest

from support.segments import segments_of


def test_the_search_finds_a_segment_of_two_conditions_and_measures_it_on_the_other_half():
    first = segments_of(0, 20_000, harm=3.0)[0]
    conditions = {condition.column: condition for condition in first.conditions}
    assert (conditions["kind"].value, conditions["d"].low) == ("x", pytest.approx(0.5, abs=0.1))
    assert first.rows == pytest.approx(10_000 / 6 * 0.3, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "world", [{"rows": 400}, {"rows": 4000, "offset": -7}, {"rows": 2000, "group_size": 20}], ids=str
)
def test_with_no_true_difference_a_segment_is_named_at_most_once_in_twenty(world):
    assert np.mean([bool(segments_of(seed, **world)) for seed in range(200)]) <= 0.05
