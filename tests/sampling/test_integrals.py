import numpy as np
import pytest
from scipy import stats

from n3fit.errors import InputError
from n3fit.sampling import Channel, Sampler, efficiency, integrate
from tests.sampling.integrands import CAMEL, THREE_JETS, camel, three_jets

QUICK = {"training": 2**15, "calls": 2**14}


def ramp(x):
    return 6 * x[:, 0] * x[:, 1] ** 2


def peak(x):
    """A Breit–Wigner ridge, far narrower than a few Gaussians can follow."""
    return 1 / ((x[:, 0] - x[:, 1]) ** 2 + 1e-10)


def angles(y):
    return np.arctan(-y / 1e-5), np.arctan((1 - y) / 1e-5)


def onto_peak(u):
    low, high = angles(u[:, 1])
    return np.c_[(u[:, 1] + 1e-5 * np.tan(low + u[:, 0] * (high - low))).clip(0, 1), u[:, 1]]


def peak_density(x):
    low, high = angles(x[:, 1])
    return 1e-5 * peak(x) / (high - low)


def test_the_density_is_that_of_the_points():
    rng = np.random.default_rng(1)
    sampler = Sampler.train(lambda x: np.log(camel(x)), 2, 2**15, rng)
    assert len(sampler.density.mixture.shares) > 1
    points, logs = sampler.map(stats.qmc.Sobol(2, seed=rng).random(2**17))
    volumes = np.histogram2d(*points.T, 3, [(0, 1)] * 2, weights=np.exp(-logs) / 2**17)[0]
    np.testing.assert_allclose(volumes, 1 / 9, rtol=0.03)
    # Rows keep their places, so that any part of a random sample is one too.
    uniform = rng.random((100, 2))
    np.testing.assert_allclose(sampler.map(uniform)[0][:9], sampler.map(uniform[:9])[0])


def test_the_camel_is_learnt():
    result = integrate(camel, dim=4, calls=2**17)
    assert abs(result.value - CAMEL) < 4 * result.error < 1e-3 * CAMEL
    # Uniform points have 0.03, and no density that factorises has much above 0.15.
    assert result.efficiency > 0.6


def test_three_jets_have_unit_pulls():
    settings = {"training": 2**13, "calls": 2**13}
    results = [integrate(three_jets, 2, seed=seed, **settings) for seed in range(40)]
    pulls = np.array([(each.value - THREE_JETS) / each.error for each in results])
    assert abs(pulls.mean()) < 0.5
    assert 0.7 < pulls.std(ddof=1) < 1.35
    assert integrate(three_jets, 2, seed=3, **settings).value == results[3].value


def test_a_modest_precision_takes_few_calls_and_all_are_counted():
    sizes = []
    result = integrate(lambda x: sizes.append(len(x)) or camel(x), 4, precision=3e-3)
    assert result.calls == sum(sizes) < 2**16
    assert abs(result.value - CAMEL) < 4 * result.error < 4 * 3e-3 * CAMEL


def test_a_channel_flattens_its_peak_and_leaves_the_rest_to_the_cube():
    area = 2e5 * np.arctan(1e5) - np.log(1 + 1e10)
    channels = [Channel(onto_peak, peak_density)]
    result = integrate(lambda x: peak(x) / area + 3 * ramp(x), 2, channels=channels, **QUICK)
    assert abs(result.value - 4) < 4 * result.error < 0.01
    assert result.pieces.shares == pytest.approx([0.75, 0.25], abs=0.02)
    points = result.events(4000).points
    assert np.mean(abs(points[:, 0] - points[:, 1]) < 1e-5) == pytest.approx(1 / 8, abs=0.02)


def test_a_channel_lifts_the_limit_at_a_face():
    channel = Channel(lambda u: u**10, lambda x: 0.1 * x[:, 0] ** -0.9)
    result = integrate(lambda x: x[:, 0] ** -0.9, 1, channels=[channel], **QUICK)
    assert result.value == pytest.approx(10, rel=1e-3)


@pytest.mark.parametrize(
    ("channel", "message"),
    [
        (Channel(onto_peak, lambda x: 1.01 * peak_density(x)), "ratio runs from 1.01"),
        (Channel(lambda u: u / 2, lambda x: np.full(len(x), 4)), "not integrate to 1"),
        (Channel(lambda u: 2 * u, ramp), "points in the unit cube"),
        (onto_peak, "must be a list of"),
    ],
)
def test_a_faulty_channel_is_named(channel, message):
    with pytest.raises(InputError, match=message):
        integrate(ramp, 2, channels=[channel], **QUICK)


def test_events_follow_the_integrand_even_above_w_max():
    result = integrate(ramp, 2, **QUICK)
    points, weights, _ = result.events(5e3)
    assert stats.kstest(points[:, 1], lambda x: x**3).pvalue > 1e-3
    assert np.mean(weights == weights.min()) > 0.99
    assert not np.array_equal(result.events(5000, seed=1).points, points)

    low = type(result)(**vars(result) | {"w_max": 0.9})
    for points, weights, _ in (low.events(30_000), result.events(30_000, unweighted=False)):
        assert np.ptp(weights) > 0
        assert (weights.sum(), weights @ points[:, 0]) == pytest.approx((1, 2 / 3), abs=0.01)


def test_w_max_is_the_median_of_bootstrap_maxima():
    weights = (rng := np.random.default_rng(1)).exponential(size=400_000)
    maxima = rng.choice(weights, (301, 20_000)).max(axis=1)
    assert efficiency(weights)[1] == pytest.approx(np.median(maxima), rel=0.03)


def test_narrow_peaks_are_all_found():
    def peaks(x):
        return sum(np.exp(-((x - c) ** 2).sum(axis=1) / 2e-4) for c in (0.2, 0.7)) / (2e-4 * np.pi)

    result = integrate(peaks, 2, training=2**17, calls=2**15)
    assert abs(result.value - 2) < 4 * result.error < 0.1


def test_the_first_peak_found_does_not_take_all_points():
    def peaks(x):
        return sum(np.exp(-((x - c) ** 2).sum(axis=1) / 2e-5) for c in (0.2, 0.7))

    result = integrate(peaks, 4, calls=2**15)
    assert result.value == pytest.approx(2 * (2e-5 * np.pi) ** 2, rel=0.02)


def test_a_wave_keeps_the_precision_of_sobol_points():
    result = integrate(lambda x: np.cos(9 * x.sum(axis=1)), 2, training=2**15, calls=2**17)
    exact = ((np.exp(9j) - 1) / 9j) ** 2
    # A density that follows |f| has an error of 2e-4.
    assert abs(result.value - exact.real) < 4 * result.error < 6e-4


def test_rare_weights_are_inefficient():
    assert efficiency(np.eye(1, 10**5)[0])[0] == pytest.approx(1e-5)


def test_a_negative_integrand_has_an_integral_but_no_events():
    result = integrate(lambda x: x[:, 0] - 0.75, 2, **QUICK)
    assert result.value == pytest.approx(-0.25, abs=4 * result.error)
    with pytest.raises(InputError, match="negative"):
        result.events(10)


@pytest.mark.parametrize(
    ("integrand", "message"),
    [
        (lambda x: 0 * x[:, 0], "zero at all"),
        (lambda x: np.where(x[:, 0] > 0.9, np.nan, 1), r"is nan at \[0.9"),
        (lambda x: x[:, 0] ** -0.9, "towards a face"),
        (lambda x: 1 / (1 - x[:, 1] + 1e-13), "towards a face"),
        (lambda x: x, r"shape \(\d+, 2\)"),
        (lambda x: 1j * x[:, 0], "one real number"),
    ],
)
def test_a_faulty_integrand_is_named(integrand, message):
    with pytest.raises(InputError, match=message):
        integrate(integrand, 2, **QUICK)


def test_masked_values_count_as_zero():
    def half(x):
        return np.ma.masked_where(x[:, 0] < 0.5, np.ones(len(x)))

    assert integrate(half, 1, training=2**12, calls=2**13).value == pytest.approx(0.5, abs=1e-3)


def test_a_channel_may_round_to_a_face():
    def peak(x):
        return (1 - x[:, 0]) ** -0.5 / 2

    channel = Channel(lambda u: 1 - u**4, lambda x: (1 - x[:, 0]) ** -0.75 / 4)
    found = integrate(peak, 1, channels=[channel], training=2**13, calls=2**13)
    assert found.value == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "options", [{"seed": None}, {"calls": np.inf}, {"channels": None}, {"channels": iter([])}]
)
def test_options_of_another_kind_are_refused_by_name(options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}` must be"):
        integrate(lambda x: x[:, 0], 1, **options)
