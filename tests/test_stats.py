import numpy as np
import pytest

from lab10.stats import estimate_in_range, estimate_mean, t_quantile
from paperclip_qlearning import study


@pytest.mark.parametrize(
    ("freedom", "tabled"), [(1, 12.7062), (2, 4.3027), (9, 2.2622), (30, 2.0423), (9999, 1.9602)]
)
def test_t_quantile_matches_the_tables(freedom, tabled):
    assert t_quantile(freedom) == pytest.approx(tabled, abs=1e-4)


def test_students_interval():
    found = estimate_mean(np.arange(1.0, 6))  # 3 +- 2.7764 * sqrt(2.5 / 5)
    assert (found["low"], found["high"]) == pytest.approx((1.0368, 4.9632), abs=1e-4)


@pytest.mark.parametrize(
    ("ones", "count", "ends"),
    [(81, 263, (0.2535, 0.3682)), (15, 148, (0.0598, 0.1644)), (0, 20, (0, 0.2005))],
)
def test_for_a_share_it_is_wilsons_interval_with_the_continuity_correction(ones, count, ends):
    """The examples of Newcombe, Statistics in Medicine 17 (1998)."""
    (found,) = estimate_in_range(1.0 * (np.arange(count) < ones)[:, None], 0, 1)
    assert (found["low"], found["high"]) == pytest.approx(ends, abs=1e-4)


def test_one_value_gives_no_interval():
    assert estimate_in_range(np.array([[7.0]]), 0, 9) == [{"mean": 7, "low": None, "high": None}]


def coverage(population, seeds, lowest, highest):
    samples = np.random.default_rng(0).choice(population, (seeds, 3000))
    found = estimate_in_range(samples, lowest, highest)
    assert all(lowest <= e["low"] <= e["mean"] <= e["high"] <= highest for e in found)
    return np.mean([e["low"] - 1e-6 <= np.mean(population) <= e["high"] + 1e-6 for e in found])


@pytest.mark.parametrize("seeds", [8, 16, 64])
@pytest.mark.parametrize("rare", [0, 700, 1260])
def test_the_interval_covers_the_mean_when_a_value_is_rare(seeds, rare):
    for count in (1, 3, 6, 12, 20, 40, 100, 250, 500):
        assert coverage(np.where(np.arange(1000) < count, rare, 1400.0), seeds, 0, 1400) >= 0.93


def test_the_interval_covers_the_mean_of_2048_learners():
    for design in study(seeds=2048)["designs"].values():
        scores = design["learned"]["owner_score"]["per_seed"]
        assert min(coverage(scores, seeds, 0, 1400) for seeds in (8, 16, 64)) >= 0.93
