import math

import numpy as np
import pytest
from scipy import stats

from tabgate.stats.averages import Average
from tabgate.stats.differences import Difference, SamplingError, holm_correction


@pytest.mark.parametrize("degrees_of_freedom", [1, 4, 30])
@pytest.mark.parametrize("size", [0.1, -2.5, 40])
def test_with_one_source_of_chance_it_is_students_test(degrees_of_freedom, size):
    difference = Difference(size, (SamplingError(0), SamplingError(1, degrees_of_freedom)))
    assert difference.p_value == pytest.approx(2 * stats.t.sf(abs(size), degrees_of_freedom), rel=1e-6)
    assert difference.interval == pytest.approx(stats.t.interval(0.95, degrees_of_freedom, size))


def test_the_p_value_is_five_percent_at_the_end_of_the_interval():
    chances = (SamplingError(0.02), SamplingError(0.03, 2))
    half_width = math.hypot(0.02 * stats.norm.ppf(0.975), 0.03 * stats.t.ppf(0.975, 2))
    assert Difference(0, chances).upper() == pytest.approx(half_width)
    assert Difference(half_width, chances).p_value == pytest.approx(0.05)


def test_the_upper_bound_solves_the_score_equation():
    gap = Difference(0.01, (SamplingError(0.02),), unseen=0.005).upper() - 0.01
    assert gap**2 == pytest.approx(stats.norm.ppf(0.975) ** 2 * (0.02**2 + gap * 0.005))


def test_what_is_in_doubt_widens_the_interval_and_does_not_average_out():
    average = Average()
    for table in "abcd":
        average.add(table, 0.1)
        average.add_allowances(table, slack=(0.1, 0.3))
    assert average.against().interval == pytest.approx((0.0, 0.4))
    assert average.against().p_value == 1


def test_what_cannot_be_tested_has_no_p_value_and_no_change_has_one():
    assert math.isnan(Difference(0.3).p_value)
    assert Difference(0.0, (SamplingError(0),)).p_value == 1


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize("row_error", [0.1, 0.5, 2])
def test_equal_means_differ_one_time_in_twenty_at_most(seeds, row_error):
    random = np.random.RandomState(seeds)
    tries, different = 4000, 0
    for values in random.normal(size=(tries, seeds)):
        size = values.mean() + row_error * random.normal()
        over_seeds = SamplingError(values.std(ddof=1) / math.sqrt(seeds), seeds - 1)
        different += Difference(abs(size), (SamplingError(row_error), over_seeds)).lower() > 0
    assert different / tries <= 0.05


def test_seeds_count_also_beside_a_case_that_has_none():
    values = [0.6, 0.7, 0.9]
    average = Average()
    for question, seed, value in [("0 shots", None, 0.5), *(("4 shots", *each) for each in enumerate(values))]:
        average.add("t", value)
        average.add_seed("t", question, seed, value)
    _, over_seeds = average.against().errors
    assert over_seeds == pytest.approx((3 / 4 * stats.sem(values), 2))


def test_a_seed_that_is_lucky_for_both_cancels():
    one, other = Average(), Average()
    for seed, value in enumerate([0.6, 0.7, 0.9]):
        for average, own in ((one, value), (other, value - 0.1)):
            average.add("t", own)
            average.add_seed("t", None, seed, own)
    assert one.against(other).errors[1].size == pytest.approx(0, abs=1e-12)


def test_holms_correction_is_that_of_the_textbook():
    adjusted = holm_correction({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.005})
    assert adjusted == pytest.approx({"a": 0.03, "b": 0.06, "c": 0.06, "d": 0.02})
