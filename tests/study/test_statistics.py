import numpy as np
import pytest
from scipy import stats

from mmfish.study.statistics import difference


@pytest.mark.parametrize(
    ("seeds", "spread", "correlation"),
    [(2, 1, 0), (3, 1, 0), (3, 5, 0), (3, 1, 0.8), (5, 0.2, 0.5), (10, 1, 0)],
)
def test_the_interval_covers_the_true_difference_95_times_in_100(seeds, spread, correlation):
    covariance = [[1, correlation * spread], [correlation * spread, spread**2]]
    studies = np.random.default_rng(seeds).multivariate_normal([30, 31.5], covariance, (4000, seeds))
    gaps = [difference(dict(enumerate(study[:, 1])), dict(enumerate(study[:, 0]))) for study in studies]
    assert np.mean([abs(gap.mean - 1.5) <= gap.margin for gap in gaps]) == pytest.approx(0.95, abs=0.011)


def test_it_is_scipys_paired_interval_over_the_seeds_that_both_finished():
    gap = difference({0: 0.31, 1: 0.9, 2: 0.35, 3: 0.33}, {0: 0.2, 2: 0.25, 3: 0.21, 4: 0.0})
    expected = stats.ttest_rel([0.31, 0.35, 0.33], [0.2, 0.25, 0.21]).confidence_interval()
    assert (gap.mean - gap.margin, gap.mean + gap.margin) == pytest.approx(expected)
    assert (gap.seeds, gap.verdict) == (3, "higher")


def test_verdicts():
    assert difference({0: 0.9}, {0: 0.1, 1: 0.1}).verdict == "no claim from one seed"
    assert difference({0: 0.3, 1: 0.1}, {0: 0.2, 1: 0.15}).verdict == "within noise"
    assert difference({0: 0.0, 1: 0.0}, {0: 0.0, 1: 0.0}).verdict == "within noise"
    assert difference({0: 0.1, 1: 0.101}, {0: 0.2, 1: 0.2}).verdict == "lower"
    assert difference({0: 0.1}, {1: 0.1}) is None
