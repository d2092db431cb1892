"""Reweighting, profiling and a true refit, for one dataset that a fit left out.

n3fit run without.yml -n 500 && n3fit run all.yml -n 300
python -m benchmarks.leave_one_out without all all.yml DATASET WORK
"""

import argparse
import time
from pathlib import Path

import numpy as np

from n3fit import open_pdf
from n3fit.constrain import Measurement, convert, profile, reweight
from n3fit.fit.set_folder import exported_set
from n3fit.flavours import combine_all
from n3fit.runcard import load_runcard
from n3fit.xgrids import in_data_region

SHOWN = 3
#: The PDFs are compared at 100 GeV, and at those of these x that are in the data region.
X = np.concatenate([np.geomspace(1e-5, 0.1, 36, endpoint=False), np.linspace(0.1, 0.9, 25)])


def timed(function, *arguments, **options):
    start = time.perf_counter()
    outcome = function(*arguments, force=True, **options)
    seconds, found = time.perf_counter() - start, outcome.effective or outcome.losses or ""
    print(f"{function.__name__}: {seconds:.0f} s; {found}", flush=True)
    return outcome


def main(without, refit, card, dataset, work):
    (work := Path(work)).mkdir(exist_ok=True)
    old, new = exported_set(without), Measurement(card, datasets=[dataset])
    weighted = timed(reweight, old, new, work / "reweighted")
    hessian = timed(convert, old, work / "hessian", hessian=100).folder
    profiled = timed(profile, hessian, new, work / "profiled").folder

    whole = load_runcard(card)
    entries = tuple(entry for entry in whole.dataset_inputs if entry.dataset == dataset)
    comparison = open_pdf(old).compare(whole.model_copy(update={"dataset_inputs": entries}))
    problem = comparison.problem

    def read(folder):
        """Return the error rule, and its members' predictions and PDFs at 100 GeV side by side."""
        pdf = open_pdf(folder)
        residuals = comparison.beside(pdf).predictions.members - problem.data
        partons = combine_all(pdf.partons(X[in_data_region(X)], 100))
        return pdf.rule, np.hstack([residuals, partons.reshape(len(pdf), -1)])

    def moments(rule, values, count):
        return rule.central(values), rule.deviations(values), count

    (rule, values), points = read(old), len(problem.data)
    weights, effective = np.array(weighted.constraint.weights), weighted.effective.kish
    mean = weights @ values
    refit_rule, refit_values = read(exported_set(refit))
    results = {
        "before": moments(rule, values, len(values)),
        "reweighted": (mean, np.sqrt(weights)[:, None] * (values - mean), effective),
        "profiled": moments(*read(profiled), len(values)),
        "refit": moments(refit_rule, refit_values, refit_rule.size),
    }
    # The combinations of points that the old set knows least well, in units of their errors.
    axes = np.linalg.svd(problem.covariance.whiten(results["before"][1][:, :points]))[2][:SHOWN].T
    base, rows, _ = results["reweighted"]
    sigma = np.linalg.norm(rows[:, points:], axis=0)
    for name, (centre, rows, count) in results.items():
        pulls, spread = (problem.covariance.whiten(each[..., :points]) for each in (centre, rows))
        means, widths = pulls @ axes, np.linalg.norm(spread @ axes, axis=0)
        shown = (
            f"{m:.2f}({w / count**0.5:.2f}) ± {w:.2f}({w / (2 * count) ** 0.5:.2f})"
            for m, w in zip(means, widths, strict=True)
        )
        print(f"{name}: χ² {pulls @ pulls:.1f}; {'; '.join(shown)}")
        errors = np.linalg.norm(rows[:, points:], axis=0)
        gaps = (centre - base)[points:] / sigma
        print(
            f"  PDFs from the reweighted: means {np.sqrt(np.mean(gaps**2)):.3f} σ (rms), widths "
            f"{np.sqrt(np.mean((errors / sigma - 1) ** 2)):.3f}; chance gives about "
            f"{np.hypot(count**-0.5, effective**-0.5):.3f} for independent means"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("without", help="the fit without the dataset")
    parser.add_argument("refit", help="the fit with it")
    parser.add_argument("card", help="a runcard that has it")
    parser.add_argument("dataset")
    parser.add_argument("work", help="a scratch folder")
    main(**vars(parser.parse_args()))
