import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import linregress

from tabgate.studies.diagnostics.reports.classifier_agreement import best_agreement, fit_noise
from tabgate.studies.diagnostics.reports.classifier_agreement_plots import weighted_mds
from tabgate.studies.diagnostics.reports.trends import fit_trend


def sweep(slopes, noise=0.0, seed=0):
    tables, x = np.repeat(np.arange(len(slopes)), 5), np.tile(np.arange(5.0), len(slopes))
    return tables, x, np.asarray(slopes)[tables] * x + tables + noise * np.random.RandomState(seed).normal(size=len(x))


def test_the_pooled_line_is_scipys():
    tables, x, y = sweep([0.1, 0.3, -0.1, 0.2], 0.1)
    trend, peer = fit_trend(tables, x, y, within=False), linregress(x, y)
    assert (trend.slope.value, trend.r) == pytest.approx((peer.slope, peer.rvalue))


def test_wide_tables_that_are_easier_do_not_pass_for_an_effect_of_width():
    tables, x, y = sweep([-0.1] * 4)
    assert fit_trend(tables, x + 5 * tables, y, within=False).slope.value > 0
    assert fit_trend(tables, x + 5 * tables, y, within=True).slope.value == pytest.approx(-0.1)


def test_the_interval_covers_the_mean_slope_of_eleven_tables():
    slopes = np.random.RandomState(1).normal(0.1, 0.2, (400, 11))
    found = [fit_trend(*sweep(each, 0.1, seed), within=True).slope for seed, each in enumerate(slopes)]
    assert 0.92 < np.mean([low < 0.1 < high for _, low, high in found]) < 0.98


@pytest.mark.parametrize(
    ("slopes", "verdict"),
    [
        ([0.1, 0.12, 0.09], "rises"),
        ([-0.1, -0.12, -0.09], "falls"),
        ([0.001, -0.002, 0.0], "no effect"),
        ([0.2, -0.2, 0.0], "inconclusive"),
        ([0.0, 0.0], "inconclusive"),
    ],
)
def test_no_effect_needs_a_narrow_interval_and_three_tables(slopes, verdict):
    assert fit_trend(*sweep(slopes), within=True).verdict(0.1) == verdict


def test_the_noise_fit_inverts_the_model_and_no_parameters_beat_the_best_agreement():
    widths = np.array([2.0, 8, 30, 60])
    share = expit(0.1 * widths - 2)[None]
    assert np.ravel(fit_noise(widths, 1000 * share, 1000 * (1 - share))) == pytest.approx([0.1, -2], abs=1e-3)
    own, majority = np.array([[0.9, 0.7, 0.5, 0.6]]), np.array([[0.5, 0.6, 0.8, 0.55]])
    shares = [expit(a * (widths - middle)) for a in (-50, -1, 0, 1, 50) for middle in range(-5, 70)]
    assert best_agreement(widths, own, majority)[0] == pytest.approx(
        max((z * majority + (1 - z) * own).mean() for z in shares)
    )


def test_mds_recovers_a_plane_and_favours_the_weighted_point():
    random = np.random.RandomState(0)
    flat, deep = (cdist(points, points) for points in (random.normal(size=(30, 2)), random.normal(size=(30, 6))))
    even, favoured = np.ones((30, 30)), np.ones((30, 30))
    favoured[0] = favoured[:, 0] = 25
    np.testing.assert_allclose(cdist(*[weighted_mds(flat, even)] * 2), flat, atol=1e-6)
    errors = [np.abs(cdist(*[weighted_mds(deep, weights)] * 2) - deep)[0].mean() for weights in (even, favoured)]
    assert errors[1] < errors[0] / 2
