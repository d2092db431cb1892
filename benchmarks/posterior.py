"""`reweight --flow` beside plain reweighting and a long Markov chain, on a bent posterior.

    python -m benchmarks.posterior CT18NNLO WORK

The measurement is imagined: five ratios of flavours that CT18 knows poorly and lopsidedly, each to
a tenth of its present error. The chain shares only the set's values with n3fit.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from n3fit import open_pdf
from n3fit.constrain import Measurement, reweight

#: Numerator, denominator and x, at 10 GeV.
RATIOS = ((3, -1, 0.2), (3, -1, 0.01), (-1, -2, 0.35), (1, 2, 0.75), (21, 2, 0.6))
SIGMAS, CHAINS, STEPS = 1.6448536, 256, 100_000


def chain(log_posterior, dim, rng):
    """Random-walk Metropolis from the prior, whose steps are tuned in the discarded first half."""
    points, size, root = rng.normal(size=(CHAINS, dim)), 0.05, np.eye(dim)
    logs, kept = log_posterior(points), []
    for step in range(STEPS):
        tried = points + size * rng.normal(size=points.shape) @ root
        accepted = np.log(rng.random(CHAINS)) < (new := log_posterior(tried)) - logs
        points[accepted], logs[accepted] = tried[accepted], new[accepted]
        if step < STEPS // 2:
            size *= np.exp(0.05 * (accepted.mean() - 0.25))
            if step % 1000 == 999:
                root = np.linalg.cholesky(np.cov(points.T)).T
        elif step % 100 == 0:
            kept.append(points.copy())
    return np.array(kept)


def main(name, work):
    pdf, work, rng = open_pdf(name), Path(work), np.random.default_rng(1)
    work.mkdir(exist_ok=True)
    values = np.array(
        [[m.xfxQ(a, x, 10) / m.xfxQ(b, x, 10) for a, b, x in RATIOS] for m in pdf.members()]
    )
    slopes = (values[1::2] - values[2::2]) / (2 * SIGMAS)
    bends = (values[1::2] + values[2::2] - 2 * values[0]) / (2 * SIGMAS**2)
    errors = np.linalg.norm(slopes, axis=0) / 10
    data = values[0] + errors * [8, -5, 5, 5, 8]
    np.save(work / "members.npy", values)
    np.savetxt(work / "ratios.csv", np.transpose([data, errors]), header="value stat", comments="")

    def log_likelihood(t):
        return -(((values[0] + t @ slopes + t**2 @ bends - data) / errors) ** 2).sum(axis=1) / 2

    weights = np.exp(log_likelihood(rng.normal(size=(1000, len(slopes)))))
    print(f"1,000 replicas are worth {weights.sum() ** 2 / (weights @ weights):.1f}")
    start = time.perf_counter()
    measurement = Measurement(work / "ratios.csv", predictions=work / "members.npy")
    outcome = reweight(
        name,
        measurement,
        work / "sampled",
        flow=True,
        replicas=1000,
        draws=2000,
        tolerance=1.645,
        force=True,
    )
    print(
        f"2,000 draws are worth {outcome.effective.kish:.0f}; {time.perf_counter() - start:.0f} s"
    )

    chains = chain(lambda t: log_likelihood(t) - (t**2).sum(axis=1) / 2, len(slopes), rng)
    # The combinations that the ratios would measure if they were linear join the coordinates.
    views = np.hstack([np.eye(len(slopes)), slopes / np.linalg.norm(slopes, axis=0)])
    points, chains = chains.reshape(-1, len(slopes)), chains @ views
    markov, flow = points @ views, np.array(outcome.constraint.draws) @ views
    gaussian = stats.multivariate_normal(points.mean(axis=0), np.cov(points.T), seed=1)
    tried = gaussian.rvs(2000)
    weights = np.exp(log_likelihood(tried) - (tried**2).sum(axis=1) / 2 - gaussian.logpdf(tried))
    print(f"2,000 from the chain's Gaussian: {weights.sum() ** 2 / (weights @ weights):.0f}")
    sigma = markov.std(axis=0)
    print(
        f"The chain's means are good to "
        f"{(chains.mean(axis=0).std(axis=0) / sigma).max() / CHAINS**0.5:.3f} σ"
    )
    skews, excess = stats.skew(markov), stats.kurtosis(markov)
    print(
        f"Its largest skewness is {abs(skews).max():.2f}, and excess kurtosis "
        f"{abs(excess).max():.2f}"
    )
    shifts, widths = (flow.mean(axis=0) - markov.mean(axis=0)) / sigma, flow.std(axis=0) / sigma - 1
    print(
        f"Means differ by {np.sqrt(np.mean(shifts**2)):.3f} σ (rms), "
        f"at most {abs(shifts).max():.3f}"
    )
    print(
        f"Widths differ by {np.sqrt(np.mean(widths**2)):.3f} (rms), at most {abs(widths).max():.3f}"
    )
    chances = stats.ks_2samp(flow, markov).pvalue
    print(f"Least Kolmogorov–Smirnov p of {len(chances)}: {chances.min():.3f}")

    first = abs(skews).argmax()
    others = np.argsort(-abs(np.corrcoef(markov[:, first], points.T**2)[0, 1:]))
    figure = Figure((10, 3.3), layout="constrained")
    for axes, other in zip(figure.subplots(1, 3), others, strict=False):
        axes.hist2d(markov[:, other], markov[:, first], 60, cmap="Greys")
        axes.plot(flow[:, other], flow[:, first], ".", markersize=2)
        axes.set(xlabel=f"pdf_{other + 1}", ylabel="the most skewed combination")
    figure.suptitle("The chain (grey) and the sampled replicas")
    figure.savefig(work / "posterior.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", help="an asymmetric Hessian set at 90%% CL")
    parser.add_argument("work", help="a scratch folder")
    main(**vars(parser.parse_args()))
