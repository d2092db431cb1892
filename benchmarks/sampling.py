"""The sampler beside `vegas` at its best, at equal calls of the integrand, training included.

    pip install vegas && OMP_NUM_THREADS=1 python -m benchmarks.sampling [--seeds 100] [CASE ...]

The sampler keeps its default settings. Those of `vegas` are tuned for each integrand, once for the
error and once for the efficiency, and then run on other seeds.
"""

import argparse
import subprocess
import sys
import time
from functools import cache

import numpy as np
import vegas

from n3fit.sampling import efficiency, integrate
from tests.sampling import integrands

CALLS, TRAINING = 2**20, 2**17
DIMENSIONS = {"gaussian": 4, "camel": 4, "three_jets": 2, "shell": 3, "resonances": 6, "corner": 10}
#: The search starts from the first value of each.
MAP_SETTINGS = {
    "training": (2**17, 2**15, 2**16, 2**18, 2**19),
    "rounds": (8, 4, 16, 32),
    "alpha": (0.5, 0.1, 0.25, 1.0),
    "maxinc_axis": (1000, 25, 50, 100, 300),
}
SETTINGS = MAP_SETTINGS | {
    "final": (2, 1, 4, 8),
    "beta": (0.75, 0, 0.5, 1.0),
    "neval_frac": (0.75, 0.25, 0.5, 0.9),
    "adapt": (True, False),
}
FRESH = {
    "n3fit": "from n3fit.sampling import integrate; integrate(f, 4, calls=7 * 2**17)",
    "vegas": "import vegas; f = vegas.lbatchintegrand(f); v = vegas.Integrator([[0, 1]] * 4);"
    "v(f, nitn=8, neval=2**14); v(f, nitn=2, neval=7 * 2**16)",
}


def ours(f, dim, seed):
    """Return the value, the error, the efficiency and the CPU time."""
    start = time.process_time()
    result = integrate(f, dim, seed=seed, training=TRAINING, calls=CALLS - TRAINING, progress=False)
    return result.value, result.error, result.efficiency, time.process_time() - start


def trained_vegas(f, dim, seed, training, rounds, **options):
    rng = np.random.default_rng(seed)
    integrator = vegas.Integrator([[0, 1]] * dim, ran_array_generator=rng.random, **options)
    integrator(vegas.lbatchintegrand(f), nitn=rounds, neval=training // rounds)
    return integrator


def vegas_error(f, dim, seed, final, adapt, **settings):
    """Return the relative error and the CPU time."""
    start, calls = time.process_time(), CALLS - settings["training"]
    integrator = trained_vegas(f, dim, seed, **settings)
    result = integrator(vegas.lbatchintegrand(f), nitn=final, neval=calls // final, adapt=adapt)
    return result.sdev / result.mean, time.process_time() - start


def vegas_efficiency(f, dim, seed, **settings):
    """Return the better of the efficiencies with the map alone and with stratification."""
    found = []
    for options in ({"beta": 0, "nstrat": [1] * dim}, {}):
        integrator = trained_vegas(f, dim, seed, **settings, **options)
        weights = []
        while sum(map(len, weights)) < 2**18:
            weights += [w * f(x) for x, w in integrator.random_batch()]
        found.append(efficiency(np.concatenate(weights))[0])
    return max(found)


def tuned(loss, choices):
    """Vary one setting at a time, twice over, and return those with the least `loss`."""
    best, score = {key: values[0] for key, values in choices.items()}, cache(loss)
    for key, values in 2 * list(choices.items()):
        best = min((best | {key: value} for value in values), key=lambda tried: score(**tried))
    return best


def compare(name, seeds):
    f, dim, exact = getattr(integrands, name), DIMENSIONS[name], getattr(integrands, name.upper())
    precise = tuned(lambda **tried: vegas_error(f, dim, 0, **tried)[0], SETTINGS)
    efficient = tuned(lambda **tried: -vegas_efficiency(f, dim, 0, **tried), MAP_SETTINGS)
    others = range(1, 8)
    error, seconds = np.median([vegas_error(f, dim, seed, **precise) for seed in others], axis=0)
    share = np.median([vegas_efficiency(f, dim, seed, **efficient) for seed in others])
    values, errors, shares, times = np.transpose([ours(f, dim, n + 1) for n in range(seeds)])
    pulls, misses = (values - exact) / errors, values / exact - 1
    print(
        f"{name}: error {np.median(errors) / exact:.1e} (rms miss {np.mean(misses**2) ** 0.5:.1e}) "
        f"| {error:.1e}; efficiency {np.median(shares):.2f} | {share:.3f}; seconds "
        f"{np.median(times):.2f} | {seconds:.2f}; pulls {pulls.mean():.2f} ± "
        f"{pulls.std(ddof=1):.2f}\n  vegas had {precise}, and {efficient}",
        flush=True,
    )


def fresh_seconds(code):
    """Return the CPU time of a new process that integrates the Gaussian, imports included."""
    setup = "from tests.sampling.integrands import gaussian as f; import time"
    command = [sys.executable, "-c", f"{setup}; {code}; print(time.process_time())"]
    return min(float(subprocess.check_output(command)) for _ in range(3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=DIMENSIONS, help=", ".join(DIMENSIONS))
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    print("Each figure is given as n3fit | vegas.")
    for name in arguments.cases:
        compare(name, arguments.seeds)
    print("A new process:", " | ".join(f"{fresh_seconds(code):.2f} s" for code in FRESH.values()))


if __name__ == "__main__":
    main()
